#!/bin/bash
# Makes a grand and its fork, and prints the fork's DOCKER_HOST and the folder in which the grand is mounted.
# The git checkout that the grand was made from stays.
name=$1 folder=$2/$1 busybox=$3 repos=$4 containers=$5 secrets=$6 checkpoints=$7 destinations=$8 megabytes=$9
exec 3>&1 >/dev/null

mkdir "$folder"
head -c "${megabytes}M" /dev/urandom >"$folder/data"
for i in $(seq "$secrets"); do echo "PASSWORD_$i=value-$RANDOM-$i"; done >"$folder/.env"
cat >"$folder/compose.yaml" <<END
services:
  web:
    image: busybox
    container_name: web
    command: sleep 7777
    env_file: .env
    stop_signal: SIGKILL
END
cd "$folder" || exit
for i in $(seq "$containers"); do echo "$i" >"$i.txt"; done
git init -q
git config --global user.name bench
git config --global user.email bench@example.com
git add compose.yaml ./*.txt
git commit -qm 'Add the files'
bulkhead repo create "$name" --from "$folder" --no-encrypt
rm data
eval "$(bulkhead repo env "$name")"
docker load -qi "$busybox"
bulkhead repo up "$name"
if ((containers > 1)); then
	curl -sSf --fail-early --unix-socket "${DOCKER_HOST#unix://}" -H 'Content-Type: application/json' -d '{"Image": "busybox"}' \
		"http://docker/containers/create?name=idle[2-$containers]"
fi
for _ in $(seq "$checkpoints"); do bulkhead repo checkpoint "$name"; done

bulkhead repo fork "$name" --tag try
bulkhead term connect "$name:try" -c "for i in \$(seq $destinations); do ! getent hosts host\$i.example.com; done; echo changed >note"
for i in $(seq 3 "$repos"); do bulkhead repo fork "$name" --tag "idle$i" --no-start; done

eval "$(bulkhead repo env "$name:try")"
echo "$DOCKER_HOST" >&3
echo "$BULKHEAD_ROOT/mounts/$(bulkhead repo status "$name" | awk '$1 == "GUID" { print $2 }')" >&3
