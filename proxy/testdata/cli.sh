#!/bin/bash
# Everyday use of the docker CLI. It must print the same through the proxy as without it, and leave nothing.
set -euo pipefail
exec 2>&1
docker() { "$CLI" "$@"; }
export DOCKER_BUILDKIT=0

docker version -f '{{.Server.APIVersion}}'
{ errors=$(docker run --rm busybox sh -c 'echo out; echo err >&2; exit 3' 2>&1 >&3) || echo "exit $?"; } 3>&1
echo "errors: $errors"
head -c 5000000 /dev/zero | docker run --rm -i busybox wc -c
script -qec "$CLI run --rm -it busybox sh -c 'test -t 0 && echo terminal'" /dev/null </dev/null | grep -o terminal

docker network create net >/dev/null
docker volume create --label a=b vol
docker run -d --name web --stop-timeout 0 --network net --network-alias site -v vol:/data -v /anonymous --tmpfs /scratch \
	-p 80 --memory 64m --health-cmd true -e A=1 busybox sh -c 'echo started; echo page >/data/page; exec httpd -f -h /data' >/dev/null
until curl -sf "http://127.0.0.1:$(docker port web 80 | head -1 | sed 's/.*://')/page"; do sleep 0.1; done
docker run --rm --network net busybox wget -qO- site/page
docker run --rm --volumes-from web:ro --network container:web --pid container:web busybox sh -c 'cat /data/page; pidof httpd'
docker inspect -f '{{.HostConfig.NetworkMode}} {{.Config.Image}} {{.Config.Labels}} {{len .Mounts}}' web
docker volume inspect -f '{{.Labels}}' vol
docker network connect bridge web
docker run --rm --link web:linked busybox wget -qO- linked/page
docker network disconnect bridge web
docker logs web
seq 1000 | docker exec -i -e B=2 web sh -c 'wc -l; env | grep ^[AB]= | sort'
docker exec -d web true
mkdir 'a folder' && echo copied >'a folder/ü' && docker cp 'a folder' web:/tmp/ >/dev/null 2>&1
docker cp 'web:/tmp/a folder/ü' - | tar -xO
docker diff web | grep folder
docker top web | grep -c httpd
docker stats --no-stream --format '{{.Name}}' web
docker update --cpu-shares 512 web
docker pause web && docker unpause web && docker restart web && docker rename web web2
docker ps --filter network=net --format '{{.Names}} {{.Image}}'
docker commit -c 'ENV C=3' web2 committed >/dev/null
docker export web2 | docker import -c 'CMD ["cat", "/tmp/a folder/ü"]' - imported:1 >/dev/null
docker run --rm imported:1
docker kill web2 && docker wait web2 && docker rm -v web2

mkdir context && cd context
printf '%s\r\n' 'ARG BASE=missing' "FROM \$BASE AS first" "RUN echo one \\" '  two >/made' 'FROM busybox AS second' 'WORKDIR /w' \
	'COPY . .' 'COPY --from=first --chown=1 /made ./' 'FROM not-needed' >Dockerfile
docker build -q --target second --build-arg BASE=committed --label l=1 -t built . >/dev/null 2>&1
docker run --rm built sh -c 'ls -A; cat made; md5sum Dockerfile'
docker image inspect -f '{{.Config.Labels}}' built
printf 'Dockerfile\n.dockerignore\n' >.dockerignore
docker build -q --target second --build-arg BASE=busybox -t built:ignoring . >/dev/null 2>&1
docker run --rm built:ignoring ls -A
docker tag built built:2
docker save built | tar -xO manifest.json | grep -o 'built:[a-z0-9]*' | sort
docker history -q built >/dev/null

for kind in container image volume network; do docker "$kind" inspect missing 2>&1 | grep -oE 'No such \w+|no such volume|not found' || true; done
docker rmi built built:2 built:ignoring committed imported:1 >/dev/null
docker image prune -f >/dev/null
docker network rm net && docker volume rm vol
docker ps -aq && docker volume ls -q && docker images --format '{{.Repository}}'
