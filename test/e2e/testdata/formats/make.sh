#!/bin/bash
# Has the product write one of everything that it stores, and packs that as a fixture.
# An existing fixture is never made again: a new version of a format gets a new one.
#
# usage, as root after `make test` and `make demo`:
#   .cache/privatehost test/e2e/testdata/formats/make.sh test/e2e/testdata/formats/v2.tar.xz
set -euo pipefail
[[ ${UNSHARED-} ]] || UNSHARED=1 exec unshare --uts --mount "$0" "$@"
archive=$(realpath "$1")
[[ ! -e $archive ]]

# Fixed paths and a fixed host name keep this machine out of the files.
work=$(mktemp -d -p /var/tmp)
trap 'rm -rf "$work"' EXIT
mkdir "$work"/{bin,app,state,store}
cp bin/crashing/bulkhead bin/bulkhead-cell "$work/bin"
chmod -R a+rX "$work"
mount --bind "$work" /srv
cd /srv
hostname fixture
export PATH=/srv/bin:$PATH:/usr/sbin:/sbin HOME=/srv/home BULKHEAD_ROOT=/srv/state BULKHEAD_RUNDIR=/run/bulkhead RESTIC_PASSWORD=fixture
printf '[pool]\nmax_size = "512M"\n' >state/config.toml
echo fixture | bulkhead host-key set --mode passphrase

echo first >app/page
echo 'fork() { true; }' >app/Bulkheadfile
bulkhead repo create --name shop --from app --size 64M --no-encrypt
bulkhead repo secret set shop --key TOKEN --value made-up --fork-value for-forks --current ''
eval "$(bulkhead repo env shop)"
tar -c -C app page | docker import - empty
docker create --name kept -v data:/data empty /page
bulkhead repo checkpoint shop --message wanted
bulkhead term connect shop -c 'echo second > page'
bulkhead repo backup --name shop --to /srv/store

bulkhead repo fork shop --tag try --ttl never --allow-egress allowed.example:443
bulkhead term connect shop:try -c 'echo fork | tee page added; getent hosts refused.example || true'
digest=$(bulkhead repo diff shop:try -o json | grep -oP '"digest": *"\K[^"]+')
cp "$BULKHEAD_RUNDIR/cells/$(basename "$DOCKER_HOST" .sock)/cell.json" .

bulkhead repo create --name old --size 64M --no-encrypt
bulkhead repo delete old --confirm old
bulkhead machine add prod root@shop.example

bulkhead proxy --listen unix:///run/recorded.sock --upstream "$DOCKER_HOST" --preset read-only --record recording.jsonl &
until docker -H unix:///run/recorded.sock ps; do sleep 0.2; done
kill $!
bulkhead repo down shop
bulkhead repo down shop:try

# The daemon dies in an apply, once that has its journal.
reached=
until compgen -G 'state/mounts/*/apply/journal.json'; do
	bulkhead repo list
	printf %s "$reached" >state/crashpoints
	bulkhead repo apply shop:try --digest "$digest" && exit 1
	reached=$(<state/crashpoints)$'\n'
	rm state/crashpoints
done
for mounted in state/mounts/* state/pool; do
	! mountpoint -q "$mounted" || until umount "$mounted"; do sleep 0.2; done
done
flock state/pool.img fallocate --dig-holes state/pool.img
rm -rf state/{daemon.log,backup-cache}
tar -cS --owner=0 --group=0 state store home/.config/bulkhead cell.json recording.jsonl | xz >"$archive"
