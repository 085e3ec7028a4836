#!/bin/bash
# Packs a state folder with an encrypted grand, its checkpoint and a fork, and prints the archive.
# It needs dm-crypt, so run it as root in the guest, with the release's programs on PATH.
set -euo pipefail
mkdir -p /srv/{app,state}
cd /srv
export BULKHEAD_ROOT=/srv/state
{
	printf '[pool]\nmax_size = "512M"\n' >state/config.toml
	echo first >app/page
	bulkhead repo create --name shop --from app --size 64M
	bulkhead repo secret set shop --key TOKEN --value made-up --current ''
	bulkhead repo checkpoint shop --message wanted
	bulkhead term connect shop -c 'echo second > page'
	bulkhead repo fork shop --tag try --ttl never --no-start
	bulkhead repo key export shop >shop.key
	bulkhead repo down shop --unmount
	bulkhead shutdown
	flock state/pool.img fallocate --dig-holes state/pool.img
	rm state/daemon.log
} >&2
tar -cS --owner=0 --group=0 state shop.key | xz
