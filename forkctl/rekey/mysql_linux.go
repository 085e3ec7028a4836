package rekey

import (
	"context"
	"crypto/sha1"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// mysqlMaintenance runs the server without its grant tables, on a socket in the container's own memory and nothing else.
const mysqlMaintenance = `for client in "${program%/*}/mariadb" "${program%/*}/mysql" mariadb mysql; do command -v "$client" >/dev/null && break; done ||
	{ echo "ERROR: the image has no mysql or mariadb client" >&2; exit 1; }
dir=$(mktemp -d /dev/shm/rekey.XXXXXX) && : >"$dir/init" || exit
"$program" "$@" --skip-grant-tables --skip-networking --socket="$dir/socket" --pid-file="$dir/pid" --init-file="$dir/init" \
	--read-only=0 --loose-super-read-only=0 --loose-mysqlx=0 --loose-skip-slave-start --loose-skip-replica-start \
	--loose-group-replication-start-on-boot=0 --loose-wsrep-on=0 --loose-wsrep-provider=none \
	--loose-innodb-buffer-pool-load-at-startup=0 --loose-innodb-buffer-pool-dump-at-shutdown=0 </dev/null >&2 &
server=$!
until [ -s "$dir/pid" ] && [ -S "$dir/socket" ]; do alive; nap; done
unset MYSQL_PWD MYSQL_HOST
"$client" --no-defaults --socket="$dir/socket" --user=root --batch --skip-column-names --unbuffered
kill $server; wait; rm -r "$dir"`

const (
	mysqlEnd = "SELECT CONCAT('@', 'end');\n"
	// Where MariaDB has global_priv, user is a view of it.
	mysqlColumns = `SET sql_log_bin = 0, autocommit = 1, sql_safe_updates = 0;
SELECT CONCAT('@', 'row:', HEX(column_name), ':') FROM information_schema.columns WHERE table_schema = 'mysql' AND
	(table_name = 'global_priv' AND column_name = 'Priv' OR table_name = 'user' AND column_name IN ('authentication_string', 'Password'));
`
)

// mysql is MariaDB too, since either may go by the other's name. Neither lets its system user in without a password.
type mysql struct{}

func (mysql) traits() traits {
	return traits{name: "MySQL or MariaDB", data: mysqlData, processes: []string{"mysqld", "mariadbd"}}
}

func (mysql) runs(s *server) bool {
	return s.isNamed("mysqld", "mariadbd") && !s.hasArg("--bootstrap", "--initialize", "--initialize-insecure", "--wsrep-recover", "--wsrep_recover")
}

func (mysql) rekey(ctx context.Context, s *server, known *matcher) error {
	args := slices.DeleteFunc(slices.Clone(s.args[1:]), func(arg string) bool { return arg == "--daemonize" || arg == "-D" })
	return s.maintain(ctx, func(client *session) error {
		columns, err := client.ask(mysqlColumns+mysqlEnd, 1)
		if err != nil {
			return err
		}
		has := func(name string) bool {
			return slices.ContainsFunc(columns, func(row []string) bool { return row[0] == name })
		}
		if has("Priv") {
			return rewriteColumn(client, "global_priv", "Priv", func(account string) (string, error) { return rekeyMariaDBAccount(account, known) })
		}
		replace := func(stored string) (string, error) { return known.replace(mysqlVerifier(stored)) }
		if err = rewriteColumn(client, "user", "authentication_string", replace); err == nil && has("Password") {
			err = rewriteColumn(client, "user", "Password", replace)
		}
		return err
	}, mysqlMaintenance, args...)
}

// rewriteColumn leaves the values for which rewrite returns "". No verifier depends on the account's name.
func rewriteColumn(client *session, table, column string, rewrite func(string) (string, error)) error {
	rows, err := client.ask(fmt.Sprintf("SELECT DISTINCT CONCAT('@', 'row:', HEX(%s), ':') FROM mysql.%s;\n%s", column, table, mysqlEnd), 1)
	if err != nil {
		return err
	}
	var updates strings.Builder
	for _, row := range rows {
		if fresh, err := rewrite(row[0]); err != nil {
			return err
		} else if fresh != "" {
			fmt.Fprintf(&updates, "UPDATE mysql.%s SET %s = X'%X' WHERE HEX(%[2]s) = '%[4]X';\n", table, column, fresh, row[0])
		}
	}
	_, err = client.ask(updates.String()+mysqlEnd, 0)
	return err
}

func mysqlVerifier(stored string) verifier {
	const saltLength, digestLength = 20, 43
	crypt := func(saltAt, rounds int) verifier {
		head, salt := stored[:len(stored)-digestLength], []byte(stored[saltAt:saltAt+saltLength])
		return verifier{stored, func(password []byte) string { return head + shaCrypt(password, salt, rounds) }, 2 * rounds}
	}
	switch {
	case len(stored) == 41 && stored[0] == '*': // mysql_native_password
		return verifier{strings.ToUpper(stored), func(password []byte) string { return fmt.Sprintf("*%X", sum(sha1.New, sum(sha1.New, password))) }, 2}
	case len(stored) == len("$A$005$")+saltLength+digestLength && strings.HasPrefix(stored, "$A$"): // caching_sha2_password
		thousands, _ := strconv.ParseUint(stored[3:6], 16, 16)
		return crypt(len("$A$005$"), 1000*int(thousands))
	case len(stored) == len("$5$$")+saltLength+digestLength && strings.HasPrefix(stored, "$5$"): // sha256_password
		return crypt(len("$5$"), 5000)
	}
	return ed25519Verifier(stored)
}
