package rekey

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The scripts databases-* in test/e2e test each verifier against its server.

func matcherOf(t *testing.T, credentials ...Credential) *matcher {
	return &matcher{passwords: passwordsOf(credentials), cancelled: t.Context().Err}
}

func credential(key, parent, standIn string) Credential {
	return Credential{key, []byte(parent), []byte(standIn)}
}

func TestPasswordsOf(t *testing.T) {
	var got []string
	for _, p := range passwordsOf([]Credential{
		credential("TOKEN", "t1", "t2"),
		credential("URL", "amqp://u:a%2Fb@queue", "amqp://u:c%2Fd@queue"),
		credential("EMPTY_PASSWORD", "e", ""),
		credential("INHERITED_PASSWORD", "same", "same"),
		credential("PEM", strings.Repeat("k", maxPasswordLength+1), "x"),
		credential("db_password", "f1\r\n", "f2\r\n"),
		credential("COPY", "t1", "t3"),
	}) {
		got = append(got, string(p.parent)+">"+string(p.standIn))
		assert.NotContains(t, fmt.Sprint(p), string(p.parent))
	}
	assert.Equal(t, []string{"f1>f2", "f1\r>f2\r", "f1\r\n>f2\r\n", "t1>t2", "amqp://u:a%2Fb@queue>amqp://u:c%2Fd@queue", "a/b>c/d"}, got)
}

func TestASharedPasswordIsTriedFirst(t *testing.T) {
	known := matcherOf(t, credential("A", "a", "1"), credential("B", "b", "2"), credential("C", "c", "3"))
	tries := 0
	v := verifier{"c", func(password []byte) string { tries++; return string(password) }, 1}
	for _, want := range []int{3, 4} {
		standIn, err := known.match(v)
		require.NoError(t, err)
		assert.Equal(t, "3", string(standIn))
		assert.Equal(t, want, tries)
	}
	standIn, err := known.match(verifier{"a", v.of, 1})
	require.NoError(t, err)
	assert.Equal(t, "1", string(standIn))
}

func TestCostlyVerifiersAreRefused(t *testing.T) {
	known := matcherOf(t, credential("A", "a", "1"))
	_, err := known.match(postgresVerifier("role", "SCRAM-SHA-256$999999999:c2FsdA==$a:b"))
	require.ErrorIs(t, err, errTooCostly)
	_, err = known.match(postgresVerifier("role", "SCRAM-SHA-256$4096:c2FsdA==$a:b"))
	require.NoError(t, err)

	known.cancelled = func() error { return context.Canceled }
	_, err = known.match(postgresVerifier("role", "md5"))
	require.ErrorIs(t, err, context.Canceled)
}

// Whatever a server sends, a verifier of the stand-in is safe between quotes, and is made only for a match.
func FuzzVerifiers(f *testing.F) {
	for _, seed := range []string{
		"", "md5", "SCRAM-SHA-256$1:'$", "SCRAM-SHA-256$0:\n$", "$A$zzz$" + strings.Repeat("x", 63), "$5$" + strings.Repeat("$", 64),
		"*" + strings.Repeat("'", 40), `{"authentication_string":"`, strings.Repeat("=", 43),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, stored string) {
		known := matcherOf(t, credential("A", "never in a seed", "it's"))
		known.spent = maxRounds - 100_000
		for _, v := range []verifier{postgresVerifier("r", stored), mysqlVerifier(stored), rabbitVerifier(stored, "undefined")} {
			fresh, _ := known.replace(v)
			assert.Empty(t, fresh)
		}
		if v := postgresVerifier("r", stored); v.of != nil && v.rounds < 100_000 {
			assert.Regexp(t, `^[\w$:+/=-]+$`, v.of([]byte("it's")))
		}
		edited, _ := rekeyMariaDBAccount(stored, known)
		assert.Empty(t, edited)
	})
}

func TestSearch(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	create := func(top, folder string, names ...string) {
		require.NoError(t, os.MkdirAll(filepath.Join(top, folder), 0o755))
		for _, name := range names {
			require.NoError(t, os.WriteFile(filepath.Join(top, folder, name), nil, 0o644))
		}
	}
	create(dir, "layer/var/lib/postgresql/15/main", "global", "pg_wal", "postmaster.opts")
	create(dir, "deep/1/2/3/4/5/6", "WiredTiger.wt", "WiredTiger.turtle")
	create(outside, "", "WiredTiger.wt", "WiredTiger.turtle")
	require.NoError(t, os.Symlink(outside, filepath.Join(dir, "link")))
	for i := range 2 * maxNames {
		create(dir, "crowded", fmt.Sprint("collection-", i))
	}
	create(dir, "crowded", "WiredTiger.wt", "WiredTiger.turtle")

	owner, later := fmt.Sprintf("%d:%d", os.Geteuid(), os.Getegid()), time.Now().Add(time.Hour)
	assert.Equal(t, []dataDir{{postgres{}, "layer/var/lib/postgresql/15/main", owner, 5, false}}, search(dir, "layer", later))
	assert.Equal(t, []dataDir{{mongoDB{}, "crowded", owner, 0, false}}, search(dir, "crowded", later))
	assert.Empty(t, search(dir, "crowded", time.Time{}), "it was made in the fork")
	assert.Empty(t, search(dir, "deep", later))
	assert.Empty(t, search(dir, "link", later))
}

func TestServersAreToldFromOtherProcesses(t *testing.T) {
	for line, want := range map[string]engine{
		"postgres -c config_file=/etc/postgresql/postgresql.conf":             postgres{},
		"/opt/bitnami/postgresql/bin/postgres -D /bitnami/postgresql/data":    postgres{},
		"/opt/bitnami/mysql/bin/mysqld --defaults-file=/opt/bitnami/my.cnf":   mysql{},
		"mongod --auth --bind_ip_all":                                         mongoDB{},
		"/opt/erlang/bin/beam.smp -W w -- -noshell -s rabbit boot -boot sasl": rabbitMQ{},
		"/opt/erlang/bin/beam.smp -- -run escript start -extra rabbitmqctl":   nil,
		"postgres: checkpointer":                                              nil,
		"postgres_exporter":                                                   nil,
		"postgres -C data_directory":                                          nil,
		"mariadbd --verbose --help":                                           nil,
		"/bin/sh /usr/bin/mysqld_safe":                                        nil,
	} {
		s, ok := parseProcess("Pid:\t7\nPPid:\t1\nUid:\t999\t999\nGid:\t0\t0\n\x00\x00" + strings.ReplaceAll(line, " ", "\x00") + "\x00\x00@environ\x00A=b\x00")
		require.True(t, ok, line)
		assert.Equal(t, []string{"7", "999:0", "A=b"}, []string{s.pid, s.user, s.env[0]})
		for _, e := range engines {
			assert.Equal(t, e == want, e.runs(&s), line)
		}
	}
}
