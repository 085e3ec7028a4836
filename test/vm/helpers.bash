# Sourced before each command of a script, in the guest.
# shellcheck shell=bash
set -eo pipefail

# in_repo NAME COMMAND... runs a Docker client against a repo.
in_repo() { (eval "$(bulkhead repo env "$1")" && "${@:2}"); }

guid() { bulkhead repo status "$1" | awk '$1 == "GUID" { print $2 }'; }

# sql REPO STATEMENT
sql() { in_repo "$1" docker exec shop-db-1 psql -qAt -c "$2"; }

# as USER COMMAND... has the user's groups, and nothing of root's.
as() { setpriv --reuid "$1" --regid "$1" --init-groups --reset-env "${@:2}"; }

# start_shop runs the example as the grand "shop". Under emulation a build takes minutes and a health
# check seconds, so both services share one imported image.
start_shop() {
	local example=/mnt/src/examples/shop
	mkdir /srv/shop
	cp -r $example/db/{start.sh,schema.sql} $example/web/www /srv/shop
	install -d -o 999 -g 999 /srv/shop/data
	cat >/srv/shop/compose.yaml <<-'EOF'
		x-common: &common
		  image: shop
		  environment: {PATH: /pgbin:/bin, PGHOST: db, PGUSER: shop, PGDATABASE: shop, PGPASSWORD: example}
		services:
		  db:
		    <<: *common
		    user: shop
		    command: sh /start.sh
		    stop_signal: SIGINT
		    stop_grace_period: 5m
		    volumes: ["./start.sh:/start.sh", "./schema.sql:/schema.sql", "./data:/var/lib/postgresql"]
		  web: {<<: *common, init: true, command: httpd -f -p 8080 -h /www, volumes: ["./www:/www"], ports: ["8080:8080"]}
	EOF
	bulkhead repo create --name shop --from /srv/shop
	in_repo shop docker import - shop <$example/db/rootfs.tar
	bulkhead repo up --name shop
}

# copy_site FOLDER makes a quicker project: one web server, whose /cgi-bin/who prints the client's address.
copy_site() {
	mkdir -p "$1"/{bin,www/cgi-bin}
	cp /usr/bin/busybox "$1/bin"
	for applet in sh httpd wget sleep printf; do ln -s busybox "$1/bin/$applet"; done
	install /dev/stdin "$1/www/cgi-bin/who" <<-'EOF'
		#!/bin/sh
		printf 'Content-Type: text/plain\r\n\r\n%s\n' "$REMOTE_ADDR"
	EOF
	echo 'up() { tar -c bin | docker import - site && docker compose up -d --no-recreate; }' >"$1/Bulkheadfile"
	cat >"$1/compose.yaml" <<-'EOF'
		services:
		  web: {image: site, init: true, command: httpd -f -p 0.0.0.0:80 -h /www, volumes: ["./www:/www"], ports: ["8080:80"]}
	EOF
}

# main_job serves a site, wrecks a fork of it, and checks that the site never noticed.
main_job() {
	copy_site /srv/site
	bulkhead repo create --name site --from /srv/site
	bulkhead repo up --name site
	bulkhead repo fork --parent site --tag try
	bulkhead term connect -r site:try -c 'docker compose down -v && rm -r /repo/*'
	bulkhead repo delete --name site:try
	curl -sSf --retry 20 --retry-all-errors http://127.0.0.1:8080/cgi-bin/who
}

# left_behind prints every mount, device, link, rule and process that is Bulkhead's.
left_behind() {
	{ cat /proc/self/mountinfo && losetup -a && dmsetup ls && ip link && nft list ruleset && ps -eo comm; } | grep -i bulkhead || true
}

# eventually COMMAND... repeats a command until it succeeds, and prints its last output.
eventually() {
	local output
	until output=$("$@" 2>&1); do
		((SECONDS < 900)) || { echo "$output" && return 1; }
		sleep $((2 + SECONDS / 5)) # An attempt takes processor time from what it waits for.
	done
	echo "$output"
}
