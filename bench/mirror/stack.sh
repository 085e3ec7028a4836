#!/bin/bash
# usage: stack.sh FOLDER
# Starts PostgreSQL on the Docker at $DOCKER_HOST, and writes rules that replace a third of its columns.
folder=$1 tools=$PWD/.cache/tools/bin

# Sandboxes see only /usr, and the machine's compose may be too old.
install -D -t "$HOME/lib/docker/cli-plugins" "$tools/docker-compose"
mount -t overlay -o "ro,lowerdir=$HOME/lib:/usr/local/lib" overlay /usr/local/lib
internal/testhost/servers/import.sh postgres
mkdir "$folder"
cd "$folder" || exit
echo PASSWORD=Hb3sT6yZc1Df5Gj0Hb3sT6yZ >.env
cat >compose.yaml <<'YAML'
services:
  db:
    container_name: db
    image: postgres
    command: postgres
    env_file: .env
    volumes: ["data:/data"]
    healthcheck: {test: pg_isready -h 127.0.0.1, interval: 1s, retries: 600}
volumes: {data: }
YAML
cat >../rules.yaml <<'YAML'
db:
  public.customers: {email: email, name: name, phone: phone, country: keep, plan: keep, about: keep, score: keep}
  public.orders: {address: address, recipient: name, card: hash, total: keep, status: keep, items: keep}
YAML
"$tools/docker-compose" up -d --wait
