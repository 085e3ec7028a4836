#!/bin/bash
# A compose project's life. It must print the same through the proxy as without it, and leave nothing.
set -euo pipefail
export DOCKER_BUILDKIT=0
compose() { "$COMPOSE" -p shop "$@" 2>log || { cat log >&2 && false; }; }

echo page >page
printf 'FROM busybox\nCOPY page /www/\nVOLUME /anonymous\n' >Dockerfile
cat >docker-compose.yml <<'END'
version: "3.8"
services:
  web:
    build: .
    command: httpd -f -h /www
    environment: ["RELEASE=${RELEASE:-1}"]
    ports: ["18080:80"]
    networks: [default, back]
    volumes: ["data:/data"]
    healthcheck: {test: [CMD, "true"], interval: 200ms}
    restart: unless-stopped
    stop_signal: SIGKILL
    logging: {driver: json-file, options: {max-size: 1m}}
  worker:
    image: busybox
    command: sh -c 'echo working; exec sleep 600'
    depends_on: {web: {condition: service_healthy}}
    links: ["web:site"]
    networks: [back]
    stop_signal: SIGKILL
networks: {back: {internal: true}}
volumes: {data: {}}
END

compose up -d --build >/dev/null
curl -sS http://127.0.0.1:18080/page
compose exec -T worker wget -qO- site/page
echo kept | compose exec -T web sh -c 'tee /anonymous/file >/data/file'
before=$(compose ps -q | sort)
compose up -d >/dev/null
[[ $(compose ps -q | sort) == "$before" ]] && echo unchanged
RELEASE=2 compose up -d >/dev/null
compose exec -T web sh -c 'cat /anonymous/file /data/file; env | grep RELEASE'
compose run --rm -T --no-deps worker echo once </dev/null
compose logs --no-color worker | grep -o working
compose down -v >/dev/null
docker images -q 'shop?web' | xargs docker rmi >/dev/null
docker volume prune -f >/dev/null # A recreated container's anonymous volume outlives it.
docker ps -aq && docker volume ls -q && docker network ls -q --filter name=shop
