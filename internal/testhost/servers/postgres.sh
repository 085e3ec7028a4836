# shellcheck shell=sh
# The first start makes the superuser $OWNER with the password in $PASSWORD or $PASSWORD_FILE, and runs
# the SQL that the scripts in /init print. The socket is trusted unless $LOCAL_AUTH says otherwise.
export PGDATA=/data/cluster
if [ "$1" = postgres ] && [ ! -d "$PGDATA" ]; then
	[ -z "$PASSWORD_FILE" ] || PASSWORD=$(cat "$PASSWORD_FILE")
	printf '%s\n' "$PASSWORD" >/dev/shm/password
	initdb -U "${OWNER:-postgres}" --pwfile=/dev/shm/password --auth-local="${LOCAL_AUTH:-trust}" --auth-host=scram-sha-256 -E UTF8 --no-sync
	rm /dev/shm/password
	echo 'host all all all md5' >>"$PGDATA/pg_hba.conf"
	printf '%s\n' "listen_addresses = '*'" "unix_socket_directories = '/tmp'" >>"$PGDATA/postgresql.conf"
	find /init -type f -exec sh {} \; | postgres --single -c exit_on_error=on postgres >/dev/null
fi
