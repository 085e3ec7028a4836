#!/bin/sh
set -eu
cd /var/lib/postgresql

# The cluster gets its name only when it is whole.
if [ ! -d data ]; then
	rm -rf new
	printf '%s\n' "$PGPASSWORD" >/tmp/password
	initdb -D new --username="$PGUSER" --pwfile=/tmp/password --auth-local=trust --auth-host=scram-sha-256 \
		--encoding=UTF8 --locale=C --no-sync
	rm /tmp/password
	echo 'host all all all scram-sha-256' >>new/pg_hba.conf
	echo "CREATE DATABASE $PGDATABASE" | postgres --single -D new postgres
	postgres --single -D new -j -c exit_on_error=on "$PGDATABASE" </schema.sql
	sync -f new
	mv new data
fi
exec postgres -D data -c listen_addresses='*' -c unix_socket_directories=/tmp
