# shellcheck shell=sh
# Finds the way into the server of the container that this runs in, from that container's own variables.
# No password leaves the container, or shows in a command line.

fail() {
	echo "$2" >&2
	exit "$1"
}

# program NAME... prints the first that the image has.
program() {
	for name; do command -v "$name" && return; done
	fail 127 "the image has no $1"
}

# variables PATTERN lists the names that match, without _FILE.
variables() { env | sed -n 's/^\([A-Za-z_][A-Za-z0-9_]*\)=.*/\1/p' | grep -E "$1" | sed 's/_FILE$//'; }

# value NAME prints the variable, or the file that NAME_FILE names.
value() {
	file=
	eval "printf %s \"\${$1-}\"; [ -n \"\${$1-}\" ] || file=\${$1_FILE-}"
	[ ! -r "$file" ] || cat "$file"
}

# socket PATTERN prints the path of a socket that the server has.
socket() { sed -n 's|^[^/]* \(/.*\)|\1|p' /proc/net/unix | grep -E "$1" | head -1; }

pg() {
	database=$1
	shift
	psql -XAtqw -v ON_ERROR_STOP=1 -v VERBOSITY=terse -d "$database" "$@"
}

postgres_login() {
	program psql >/dev/null
	unset PGOPTIONS PGSERVICE PGHOSTADDR PGDATABASE
	path=$(socket '/\.s\.PGSQL\.[0-9]+$')
	[ -z "$path" ] || export PGPORT="${path##*.}"
	users="$(value POSTGRES_USER) ${PGUSER-} postgres supabase_admin"
	export PGHOST PGUSER PGPASSWORD PGCONNECT_TIMEOUT=20 PGAPPNAME=bulkhead-mirror
	said=
	for PGHOST in "${path%/*}" 127.0.0.1; do
		for PGUSER in $users; do
			for name in $(variables 'POSTGRES_PASSWORD') $(variables PASS) NO_PASSWORD; do
				PGPASSWORD=$(value "$name")
				error=$(pg template1 -c 'SELECT FROM pg_catalog.pg_authid LIMIT 0' 2>&1) && return
				said=${said:-$error}
			done
		done
	done
	fail 1 "no superuser can log in with the container's variables, such as POSTGRES_USER and POSTGRES_PASSWORD: $said"
}

# mysql_clients finds the programs. $connection has the options that both need.
mysql_clients() {
	client=$(program mariadb mysql) || exit
	unset MYSQL_HOST MYSQL_TCP_PORT
}

# shellcheck disable=SC2086 # It is a list of options.
my() {
	"$client" --no-defaults $connection --user="$user" --default-character-set=utf8mb4 --max-allowed-packet=1G \
		--batch --skip-column-names --quick --unbuffered --skip-reconnect "$@"
}

# Histograms hold values, and the loose options are those that only MySQL knows.
# shellcheck disable=SC2086 # It is a list of options.
my_schema() {
	dump=$(program mariadb-dump mysqldump) || exit
	"$dump" --no-defaults $connection --user="$user" --default-character-set=utf8mb4 --no-data --skip-lock-tables --no-tablespaces \
		--loose-column-statistics=0 --loose-set-gtid-purged=OFF "$@"
}

mysql_login() {
	mysql_clients
	path=$(socket '(mysqld?|mariadbd?)\.sock$')
	connection=${path:+--socket=$path}
	export MYSQL_PWD
	said=
	for user in root $(for name in $(variables '^(MYSQL|MARIADB)_USER'); do value "$name" && echo; done); do
		for name in $([ "$user" != root ] || variables ROOT_PASS) $(variables PASS) NO_PASSWORD; do
			MYSQL_PWD=$(value "$name")
			error=$(my -e 'DO 1' 2>&1) && return
			said=${said:-$error}
		done
	done
	fail 1 "nobody can log in with the container's variables, such as MYSQL_ROOT_PASSWORD: $said"
}

redis() { "$client" -p "${port:-6379}" --raw "$@"; }

# The server overwrites its arguments with its address, so $GIVEN_PASSWORD has that of --requirepass.
redis_login() {
	client=$(program redis-cli valkey-cli) || exit
	port=$(tr '\0' ' ' </proc/1/cmdline | sed -n 's/^[a-z-]*-server [^ ]*:\([0-9][0-9]*\).*/\1/p')
	[ "$(redis ping 2>&1)" != PONG ] || return 0
	export REDISCLI_AUTH
	for name in GIVEN_PASSWORD $(variables PASS); do
		REDISCLI_AUTH=$(value "$name")
		[ "$(redis ping 2>&1)" != PONG ] || return 0
	done
	fail 1 "it takes neither the password of --requirepass nor one of the container's variables: $(redis ping 2>&1)"
}
