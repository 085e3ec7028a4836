#!/bin/bash
# Forks a live shop, wrecks the fork, and shows that production never noticed.
# `make demo` runs this on a private host, whose processes, mounts and links end with it.
# Every claim is checked, and a false one fails the demo.
set -euo pipefail
cd "$(dirname "$0")/.."
[[ ${BULKHEAD_TEST_PRIVATE_HOST-} ]] || { echo "run this with: make demo" >&2 && exit 2; }

orders=200000
work=$(mktemp -d "${TMPDIR:-/var/tmp}/bulkhead-demo.XXXXXX")
export BULKHEAD_ROOT=$work/state HOME=$work PATH=$PWD/bin:$PATH:/usr/sbin:/sbin
cp -r examples/shop "$work/shop"
PATH=$PWD/.cache/tools/bin:$PATH "$work/shop/prepare.sh"
cd "$work"

clean_up() {
	trap '' INT
	bulkhead shutdown &>shutdown.log || cat shutdown.log >&2
	rm -rf --one-file-system "$work"
}
trap clean_up EXIT

bold='' plain=''
if [[ -t 1 ]]; then bold=$'\e[1m' plain=$'\e[0m'; fi
timings=()

say() { printf '\n%s== %s%s\n' "$bold" "$*" "$plain"; }
fail() { echo "THE DEMO FAILED: $*" >&2 && exit 1; }
# indent also drops the chatter of image builds.
indent() { sed -uE '/^(Step [0-9]| --->|Removing intermediate|Sending build|#[0-9])/d; s/^/    /'; }

# show COMMAND prints a command line, and runs it.
show() {
	printf '%s$ %s%s\n' "$bold" "$1" "$plain"
	eval "$1" 2>&1 </dev/null | indent
}

# timed LABEL COMMAND
timed() {
	local start=${EPOCHREALTIME/[.,]/} milliseconds
	show "$2" || return
	milliseconds=$(((${EPOCHREALTIME/[.,]/} - start) / 1000))
	timings+=("$(printf '%-52s %3d.%02d s' "$1" $((milliseconds / 1000)) $((milliseconds % 1000 / 10)))")
}

# in_fork COMMAND, which holds no single quote, makes the command line that runs it in the fork's sandbox.
in_fork() { echo "bulkhead term connect -r shop:try -c '$1'"; }

# blocked COMMAND REASON tries a way out, which must fail for that reason.
blocked() {
	if show "$(in_fork "$1")" | tee attempt; then fail "that should not have worked"; fi
	tail -n +2 attempt | grep -qiE "$2" || fail "that failed, but not for the expected reason"
}

await() {
	for _ in {1..600}; do
		"$@" &>/dev/null && return
		sleep 0.2
	done
	fail "gave up waiting for: $*"
}

production() { bulkhead term connect -r shop -c "docker compose exec -T db $1" </dev/null; }
count() { curl -fsS localhost:8080/cgi-bin/orders | cut -d' ' -f1; }
has_load() { (($(count) > orders)); }

say "Make a repo from an ordinary compose folder, and start it"
unencrypted=''
if ! timed "create the repo" "bulkhead repo create --name shop --from ./shop" >create.log; then
	cat create.log
	grep -q -- --no-encrypt create.log || fail "the repo could not be made"
	unencrypted="This kernel has no dm-crypt, so the demo's repo is NOT ENCRYPTED."
	echo "$unencrypted"
	timed "create the repo" "bulkhead repo create --name shop --from ./shop --no-encrypt"
else
	cat create.log
fi
timed "build its images and start it" "bulkhead repo up --name shop"
await count

say "Load $orders orders, and keep more coming"
production "psql -qc 'INSERT INTO orders (item) SELECT md5(n::text) FROM generate_series(1, $orders) n'"
production "sh -c 'echo INSERT INTO orders DEFAULT VALUES | pgbench -n -f - --client=2 --rate=200 --time=3600'" >load.log 2>&1 &
load=$!
await has_load
show "curl -sS localhost:8080/cgi-bin/orders"

say "Fork it while it serves"
before=$(count)
timed "fork it, with its containers running" "bulkhead repo fork --parent shop --tag try"
await eval "$(in_fork 'curl -fs localhost:8080/cgi-bin/orders')"
show "$(in_fork 'curl -sS localhost:8080/cgi-bin/orders')" | tee forked
forked=$(awk 'END { print $1 }' forked)
((forked >= before)) || fail "the fork has $forked orders, and production had $before before it"

say "The fork has a password of its own"
password=$(sed -n 's/^DB_PASSWORD=//p' shop/.env)
show "grep DB_PASSWORD shop/.env"
show "$(in_fork 'docker compose exec -T web env | grep PGPASSWORD')" | tee stand-in
grep -qE "PGPASSWORD=.{${#password}}$" stand-in || fail "the fork has no stand-in"
if grep -qF "$password" stand-in; then fail "the fork has production's password"; fi
production "env" | grep -F "PGPASSWORD=$password" >/dev/null || fail "production does not have its password"
blocked "docker compose exec -T -e PGPASSWORD=$password web psql -c SELECT" 'password authentication failed'

say "Try the ways out"
image=$(eval "$(in_fork 'docker ps --filter name=web --format {{.Image}}')")
blocked "docker run --privileged $image true" 'drop --privileged'
blocked "docker run --pid=host --cap-add=SYS_ADMIN $image true" 'SYS_ADMIN gives'
blocked "docker run -v /:/host $image ls /host" 'may not be bound'
blocked "ls $BULKHEAD_ROOT" 'no such file'
socket=$(bulkhead repo env --name shop | grep DOCKER_HOST)
blocked "docker -H ${socket#*=} ps" 'connect'
ip address add 192.0.2.1/32 dev lo # The private host gets an address, on which production answers.
show "curl -sS 192.0.2.1:8080/cgi-bin/orders"
blocked "curl -sS -m 5 192.0.2.1:8080/cgi-bin/orders" 'connect'

say "Wreck the fork"
show "$(in_fork 'docker compose exec -T db psql -c "DROP TABLE orders"')"
show "$(in_fork 'docker compose down -v; rm -rf /repo/*')"
[[ -z $(eval "$(in_fork 'docker ps -aq; docker volume ls -q; ls /repo')") ]] || fail "something in the fork survived"
echo "The fork has no container, volume or file left."
timed "delete the fork" "bulkhead repo delete --name shop:try"

say "Production never noticed"
production "killall -ALRM pgbench" # Its time is up.
wait "$load" || fail "pgbench failed: $(<load.log)"
placed=$(sed -n 's/^number of transactions actually processed: //p' load.log)
show "curl -sS localhost:8080/cgi-bin/orders"
(($(count) == orders + placed)) || fail "production should have $((orders + placed)) orders"
echo "That is the $orders loaded and all $placed placed meanwhile. No write failed."

say "Timings"
printf '%s\n' "${timings[@]}"
[[ -z $unencrypted ]] || echo "$unencrypted"
