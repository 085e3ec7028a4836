#!/bin/bash
# usage: stack.sh REPO MEGABYTES [COMPOSE_OVERRIDE]
# Starts examples/shop as a grand with that much data.
repo=$1 pages=$(($2 * 128)) folder=$HOME/$1/shop tools=$PWD/.cache/tools/bin

# Sandboxes see only /usr, and the machine's compose may be too old for `up --wait`.
if [[ ! -d $HOME/lib ]]; then
	install -D -t "$HOME/lib/docker/cli-plugins" "$tools/docker-compose"
	mount -t overlay -o "ro,lowerdir=$HOME/lib:/usr/local/lib" overlay /usr/local/lib
fi
mkdir "$HOME/$repo"
cp -r examples/shop "$folder"
PATH=$tools:$PATH "$folder/prepare.sh"
[[ ! ${3-} ]] || echo "$3" >"$folder/compose.override.yaml"

inside() { bulkhead term connect -r "$repo" -c "$1"; }
sql() { inside 'docker compose exec -T db psql --quiet --set=ON_ERROR_STOP=1'; }
bulkhead repo create --name "$repo" --from "$folder" --no-encrypt --size "$(($2 + 3072))M"
inside 'DOCKER_BUILDKIT=0 docker compose build' </dev/null
bulkhead repo up --name "$repo"
# Its password is in the store, so no fork serves a row without having been re-keyed.
inside 'grep -q ^DB_PASSWORD=BULKHEAD_SECRET_ .env' </dev/null

# One row fills a page, which makes the table's files at a tenth of the cost in WAL.
sql <<SQL
INSERT INTO orders DEFAULT VALUES;
CREATE TABLE history (id int, note text) WITH (fillfactor = 10, autovacuum_enabled = off);
INSERT INTO history SELECT n, repeat(md5(n::text), 13) FROM generate_series(1, $pages) n;
CHECKPOINT;
SQL
# After a checkpoint of the repo, each page that the database changes becomes an extent of its own.
bulkhead repo checkpoint --name "$repo"
sql <<SQL
UPDATE history SET id = -id WHERE ctid = ANY (ARRAY(
	SELECT format('(%s,1)', floor(random() * $pages))::tid FROM generate_series(1, $pages / 20)));
CHECKPOINT;
SQL
sync -f "$BULKHEAD_ROOT"/mounts/*/
