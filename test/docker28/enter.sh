#!/bin/bash
# Runs a program in Debian testing's root, with the checkout at /mnt. It suits `go test -exec`. Needs root.
# usage: enter.sh ROOT PROGRAM [ARGUMENT...]
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

if [[ $1 != --inside ]]; then
	scratch=$(mktemp -d -p /var/tmp) # On disk, for the pools.
	trap 'rm -rf --one-file-system "$scratch"' EXIT
	unshare --mount --propagation private "$0" --inside "$scratch" "$@"
	exit
fi
scratch=$2 root=$3 program=$(realpath "$4")
checkout=$(realpath "$(dirname "$0")/../..")
folder=/mnt/$(realpath --relative-to="$checkout" .)

mount --bind "$root" "$root"
for dir in /proc /sys /dev; do mount --rbind $dir "$root$dir"; done
for dir in /tmp /var/tmp /root; do
	install -d -m 1777 "$scratch$dir"
	mount --bind "$scratch$dir" "$root$dir"
done
mount --bind "$(dirname "$program")" "$root/srv"
mount --rbind "$checkout" "$root/mnt"
# The clients are to be the distribution's too.
if [[ -d $root/mnt/.cache && ! -L $root/mnt/.cache ]]; then mount -t tmpfs tmpfs "$root/mnt/.cache"; fi

# After a plain chroot, the kernel refuses new user namespaces.
cd "$root"
pivot_root . media
PATH=/usr/sbin:/usr/bin
hash -r
umount --lazy /media
cd "$folder"
HOME=/root TMPDIR=/var/tmp BULKHEAD_TEST_BIN=/mnt/bin/tested exec "/srv/$(basename "$program")" "${@:5}"
