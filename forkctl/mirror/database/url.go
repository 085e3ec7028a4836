package database

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"bulkhead/forkctl/mirror/shell"
)

// These lie in the memory of the clients' container.
const (
	loginFile = "/dev/shm/login"
	rootsFile = "/dev/shm/roots.pem"
)

var systemRoots = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}

// How far TLS is verified, in libpq's words.
const (
	verifyFull = "verify-full"
	verifyCA   = "verify-ca"
	noTLS      = "disable"
)

// URL is a database that is reached over the network.
type URL struct {
	Engine Engine
	// Host is a name or an address.
	Host                                    string
	port, user, password, database, options string
	mode, roots                             string
}

// ParseURL reads postgres://USER:PASSWORD@HOST/DATABASE, or the same with mysql://. Its errors do not quote the text.
func ParseURL(text string) (*URL, error) {
	parsed, err := url.Parse(strings.TrimSpace(text))
	if err != nil {
		return nil, errors.New("the database's URL cannot be read; write characters such as @, / and # in its password as %40, %2F and %23")
	}
	query := parsed.Query()
	u := &URL{
		Host: parsed.Hostname(), user: parsed.User.Username(), database: strings.TrimPrefix(parsed.Path, "/"),
		options: query.Get("options"), mode: verifyFull, roots: cmp.Or(query.Get("sslrootcert"), query.Get("ssl-ca")),
	}
	u.password, _ = parsed.User.Password()
	switch parsed.Scheme {
	case "postgres", "postgresql":
		u.Engine, u.port = Postgres, cmp.Or(parsed.Port(), "5432")
	case "mysql", "mariadb":
		u.Engine, u.port = MySQL, cmp.Or(parsed.Port(), "3306")
	}
	if u.Engine == "" || u.Host == "" || u.user == "" || u.database == "" {
		return nil, errors.New("the database's URL must be postgres://USER:PASSWORD@HOST/DATABASE, or the same with mysql://")
	}
	if u.roots == "system" {
		u.roots = ""
	}
	// Modes such as `require` verify nothing, so they count as verify-full.
	switch mode := strings.ToLower(strings.ReplaceAll(cmp.Or(query.Get("sslmode"), query.Get("ssl-mode")), "_", "-")); {
	case mode == verifyCA && u.roots == "":
		return nil, errors.New("sslmode=verify-ca needs the server's own authority, as sslrootcert=FILE")
	case mode == verifyCA:
		u.mode = verifyCA
	case strings.HasPrefix(mode, noTLS):
		if address, _ := netip.ParseAddr(u.Host); !address.IsLoopback() && !address.IsPrivate() && u.Host != "localhost" {
			return nil, errors.New("sslmode=disable is only for localhost or a private address; leave it out, and add sslrootcert=FILE if the server has its own authority")
		}
		u.mode = noTLS
	}
	return u, nil
}

// Address returns HOST:PORT.
func (u *URL) Address() string { return net.JoinHostPort(u.Host, u.port) }

// Password returns that of its user.
func (u *URL) Password() string { return u.password }

// String leaves out the login.
func (u *URL) String() string { return u.Address() + "/" + u.database }

// From sets up a container that has the engine's clients, and in which Host leads to the server on that port.
func (u *URL) From(ctx context.Context, clients shell.Runner, port int) (Server, error) {
	roots, err := u.readRoots()
	for name, content := range map[string]string{rootsFile: roots, loginFile: u.login(strconv.Itoa(port))} {
		if err == nil {
			err = clients.Run(ctx, shell.Command{Script: `umask 077; cat >"$1"`, Args: []string{name}, Stdin: strings.NewReader(content)})
		}
	}
	return Server{u.Engine, clients, u}, err
}

func (u *URL) readRoots() (string, error) {
	candidates := systemRoots
	if named := cmp.Or(u.roots, os.Getenv("SSL_CERT_FILE")); named != "" {
		candidates = []string{named}
	}
	for _, name := range candidates {
		if content, err := os.ReadFile(name); err == nil || u.mode == noTLS {
			return string(content), nil
		}
	}
	return "", fmt.Errorf("cannot read %s, which is to verify the server; name another file with sslrootcert=FILE", candidates[0])
}

// login is the script that takes the place of postgres_login or mysql_login.
func (u *URL) login(port string) string {
	quote := shellescape.Quote
	if u.Engine == Postgres {
		return fmt.Sprintf("program psql >/dev/null; unset PGSERVICE PGHOSTADDR\nexport PGHOST=%s PGPORT=%s PGUSER=%s PGPASSWORD=%s PGOPTIONS=%s PGSSLMODE=%s PGSSLROOTCERT=%s %s\n",
			quote(u.Host), port, quote(u.user), quote(u.password), quote(u.options), u.mode, rootsFile, "PGGSSENCMODE=disable PGCONNECT_TIMEOUT=20 PGAPPNAME=bulkhead-mirror")
	}
	// MariaDB's clients cannot verify the authority alone, so they check the name too.
	mariaDB, oracle := "--skip-ssl", "--ssl-mode=DISABLED --get-server-public-key"
	if u.mode != noTLS {
		mariaDB = "--ssl-verify-server-cert --ssl-ca=" + rootsFile
		oracle = "--ssl-ca=" + rootsFile + " --ssl-mode=" + map[string]string{verifyFull: "VERIFY_IDENTITY", verifyCA: "VERIFY_CA"}[u.mode]
	}
	return fmt.Sprintf(`mysql_clients; user=%s connection=%s; export MYSQL_PWD=%s
case $("$client" --version) in *MariaDB*) connection="$connection %s" ;; *) connection="$connection %s" ;; esac
`, quote(u.user), quote("--protocol=tcp --host="+u.Host+" --port="+port), quote(u.password), mariaDB, oracle)
}
