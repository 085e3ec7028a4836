package rekey

import (
	"context"
	"crypto/md5"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"bulkhead/internal/lazy"
)

// postgresClient waits until the server is ready, and looks for a superuser who needs no password.
// Only a superuser may set log_statement. A pid file from before the time $1 is the parent's.
const postgresClient = `data=/proc/$server/cwd
until { read -r _; read -r _; read -r began; read -r port; read -r socket; read -r _; read -r _; read -r state; } 2>/dev/null <"$data/postmaster.pid" &&
	[ "$began" -ge "$1" ] && [ "$state" != starting ]; do
	read -r version 2>/dev/null <"$data/PG_VERSION" && [ "${version%.*}" = 9 ] && exit 1 # It does not say when it is ready.
	alive; nap
done
if [ -e "$data/standby.signal" ] || [ -e "$data/recovery.conf" ]; then echo @end; exit; fi
psql=${program%/*}/psql
[ -x "$psql" ] || psql=psql
[ ! -r "$POSTGRES_USER_FILE" ] || read -r POSTGRES_USER <"$POSTGRES_USER_FILE"
unset PGOPTIONS PGSERVICE PGHOSTADDR
for host in "$socket" 127.0.0.1; do
	for role in "$POSTGRES_USER" "$PGUSER" postgres supabase_admin; do
		[ -n "$host" ] && [ -n "$role" ] && PGCONNECT_TIMEOUT=10 "$psql" -XAtqw -v ON_ERROR_STOP=1 -h "$host" -p "$port" -U "$role" -d postgres \
			-c 'SET log_statement = none' -f - && exit
	done
done`

// postgresSingleUser needs no role. The pid file is of the server that the restart has killed.
const postgresSingleUser = `data=$("$program" -C data_directory "$@") && rm -f "$data/postmaster.pid" &&
exec "$program" --single "$@" -c exit_on_error=on -c logging_collector=off -c log_destination=stderr template1`

const (
	postgresEnd    = "SELECT '@' || 'end';\n"
	postgresSetUp  = "SET search_path = pg_catalog; SET default_transaction_read_only = off; SET synchronous_commit = local; SET statement_timeout = 0;\n"
	postgresSelect = "SELECT '@' || 'row:' || encode(convert_to(rolname::text, 'SQL_ASCII'), 'hex') || ':' || " +
		"encode(convert_to(rolpassword, 'SQL_ASCII'), 'hex') || ':' FROM pg_authid WHERE rolpassword IS NOT NULL;\n"
	// Not ALTER ROLE, which extensions check, log or refuse.
	postgresUpdate = "UPDATE pg_authid SET rolpassword = '%s' WHERE encode(convert_to(rolname::text, 'SQL_ASCII'), 'hex') = '%x';\n"
)

var postgresSCRAM = lazy.Regexp(`^SCRAM-SHA-256\$(\d{1,9}):([^$]+)\$`)

type postgres struct{}

func (postgres) traits() traits {
	return traits{name: "PostgreSQL", data: postgresData, processes: []string{"postgres", "postmaster"}}
}

func (postgres) runs(s *server) bool {
	return s.isNamed("postgres", "postmaster") && !s.hasArg("--single", "--boot", "--check")
}

func (postgres) rekey(ctx context.Context, s *server, known *matcher) error {
	talk := func(psql *session) error {
		roles, err := psql.ask(postgresSetUp+postgresSelect+postgresEnd, 2)
		if err != nil {
			return err
		}
		var updates strings.Builder
		for _, role := range roles {
			if fresh, err := known.replace(postgresVerifier(role[0], role[1])); err != nil {
				return err
			} else if fresh != "" {
				fmt.Fprintf(&updates, postgresUpdate, fresh, role[0])
			}
		}
		if updates.Len() > 0 {
			_, err = psql.ask("BEGIN;\n"+updates.String()+"COMMIT;\n"+postgresEnd, 0)
		}
		return err
	}
	err := s.converse(ctx, talk, postgresClient, strconv.FormatInt(s.started.Unix(), 10))
	if err == nil || errors.Is(err, errTooCostly) || ctx.Err() != nil {
		return err
	}
	return s.maintain(ctx, talk, postgresSingleUser, s.args[1:]...)
}

func postgresVerifier(role, stored string) verifier {
	if strings.HasPrefix(stored, "md5") {
		return verifier{stored, func(password []byte) string { return "md5" + hex.EncodeToString(sum(md5.New, password, []byte(role))) }, 1}
	}
	parts := postgresSCRAM().FindStringSubmatch(stored)
	if parts == nil {
		return verifier{}
	}
	iterations, _ := strconv.Atoi(parts[1])
	salt, err := fromBase64(parts[2])
	if err != nil {
		return verifier{}
	}
	return verifier{stored, func(password []byte) string {
		keys := deriveSCRAM(sha256.New, saslPrep(password), salt, iterations)
		return fmt.Sprintf("SCRAM-SHA-256$%d:%s$%s:%s", iterations, toBase64(salt), toBase64(keys.stored), toBase64(keys.server))
	}, 2 * iterations}
}
