#!/bin/bash
# Packs this machine's PostgreSQL and BusyBox as the base of the two images, so that the
# example needs no registry. On Debian or Ubuntu the packages are postgresql and busybox-static.
# It also writes a .env with a random password, unless there is one.
set -euo pipefail
cd "$(dirname "$0")"

pg=$(printf '%s\n' /usr/lib/postgresql/*/bin/initdb | sort -V | tail -1)
pg=${pg%/bin/initdb}
if [[ ! -d $pg ]] || ! busybox=$(command -v busybox); then
	echo "prepare.sh: install the packages postgresql and busybox-static first" >&2
	exit 1
fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
umask 022

[[ -e .env ]] || echo "DB_PASSWORD=$(od -An -N12 -tx1 /dev/urandom | tr -d ' ')" >.env

# base SERVICE PROGRAM... starts a root file system with a shell, the programs and their libraries.
base() {
	root=$scratch/$1
	shift
	mkdir -p "$root"/{bin,etc,tmp}
	chmod 1777 "$root/tmp"
	cp "$busybox" "$root/bin/busybox"
	"$busybox" --list | grep -vx busybox | while read -r applet; do ln -s busybox "$root/bin/$applet"; done
	printf '%s\n' root:x:0:0::/:/bin/sh shop:x:999:999::/:/bin/sh >"$root/etc/passwd"
	printf '%s\n' root:x:0: shop:x:999: >"$root/etc/group"
	{ printf '%s\n' "$@" && ldd "$@" | grep -oP '\s\K/\S+'; } | sort -u | xargs cp -L --parents -t "$root"
	ln -s "$pg/bin" "$root/pgbin"
}

pack() { tar -C "$scratch/$1" --owner=0 --group=0 --sort=name -cf "$1/rootfs.tar" .; }

base db "$pg"/bin/{postgres,initdb,psql,pgbench,pg_isready} "$pg"/lib/{plpgsql,dict_snowball}.so
cp -r --parents -t "$root" "/usr/share/postgresql/${pg##*/}"
rm -rf "$root"/usr/share/postgresql/*/man
cp -L --parents -t "$root" /usr/share/zoneinfo/UTC
pack db

base web "$pg/bin/psql"
pack web
