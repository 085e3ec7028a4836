#!/bin/bash
# usage: byhand.sh IMAGE COPY ENV_FILE
# Forks an image without Bulkhead, prints the first row, and runs until its input ends. It is process 1 of
# new mount, pid and network namespaces, whose end stops all that it started.
set -e
cp --reflink=always "$1" "$2"
password=$(sed -n 's/^DB_PASSWORD=//p' "$3")

# The copy's folder goes to /repo, as in the parent, or compose would make its containers anew.
root=$HOME/root
mount -t tmpfs tmpfs "$root"
cd "$root"
mkdir copy repo run proc tmp old
for dir in bin dev etc lib lib64 sbin sys usr; do
	if [[ -d /$dir ]]; then mount --mkdir --rbind "/$dir" "$dir"; fi
done
mount -t proc proc proc
mount -o loop "$2" copy
mount --bind copy/repo repo
mount --mkdir --bind copy/docker var/lib/docker
ln -s /run var/run
pivot_root . old
umount --lazy /old
if [[ -d /etc/docker ]]; then mount -t tmpfs tmpfs /etc/docker; fi
ip link set lo up
# By hand, the copy keeps production's password.
sed -i "s/BULKHEAD_SECRET_DB_PASSWORD\.ref/$password/" /var/lib/docker/containers/*/config.v2.json

dockerd --add-runtime "bulkhead=$(command -v runc)" --storage-driver overlay2 \
	--exec-opt native.cgroupdriver=cgroupfs --cgroup-parent "/by-hand-${2##*/}" &>/tmp/dockerd.log &
until [[ -S /run/docker.sock ]]; do
	kill -0 $! || { cat /tmp/dockerd.log >&2 && exit 1; }
	sleep 0.01
done
curl -fsS -o /dev/null --unix-socket /run/docker.sock http://docker/_ping
cd /repo
HOME=/tmp /usr/local/lib/docker/cli-plugins/docker-compose --project-name shop up --wait --no-recreate </dev/null >&2
curl -fsS http://127.0.0.1:8080/cgi-bin/orders
cat >/dev/null
