// Package database copies a live database into a new one, and replaces values on the way.
//
// Both ends are driven through the engine's own clients, in the servers' containers, so the versions always
// match and nothing listens on a new port. Rows pass through this process one at a time, as text. The
// source is only read, from one snapshot.
package database

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"bulkhead/forkctl/mirror/anonymize"
	"bulkhead/forkctl/mirror/shell"
)

const (
	// maxSchemaSize is what fits in the /dev/shm that Docker gives a container.
	maxSchemaSize = 48 << 20
	startLimit    = 5 * time.Minute
	sampleRows    = 20
)

// Engine is a kind of server.
type Engine string

// The engines that can be copied while they run.
const (
	Postgres Engine = "PostgreSQL"
	MySQL    Engine = "MySQL or MariaDB"
	Redis    Engine = "Redis"
)

//go:embed login.sh
var loginScript string

// Server is a database, and a place from which its clients reach it.
type Server struct {
	Engine Engine
	Shell  shell.Runner
	// url is set if that place is not the server's own container.
	url *URL
}

// command makes a script that has the functions and variables of login.sh, logged in.
func (s Server) command(script string, stdin io.Reader, args ...string) shell.Command {
	login := map[Engine]string{Postgres: "postgres_login", MySQL: "mysql_login", Redis: "redis_login"}[s.Engine]
	if s.url != nil {
		login = ". " + loginFile
	}
	return shell.Command{Script: loginScript + login + " </dev/null\n" + script, Args: args, Stdin: stdin}
}

func (s Server) run(ctx context.Context, script, input string, args ...string) error {
	return s.Shell.Run(ctx, s.command(script, strings.NewReader(input), args...))
}

func (s Server) output(ctx context.Context, script string, args ...string) (string, error) {
	stream := shell.Stream(ctx, s.Shell, s.command(script, nil, args...))
	defer stream.Close()
	var out bytes.Buffer
	if _, err := io.CopyN(&out, stream, maxSchemaSize); err == nil {
		return "", fmt.Errorf("its schema is over the limit of %d MiB", maxSchemaSize>>20)
	} else if !errors.Is(err, io.EOF) {
		return "", err
	}
	return out.String(), nil
}

// AwaitStart waits for a new server. The one that an image's entrypoint runs for its first steps has no network, and does not count.
func (s Server) AwaitStart(ctx context.Context) error {
	script := map[Engine]string{
		Postgres: `[ -n "$(pg template1 -c 'SHOW listen_addresses')" ]`,
		MySQL:    `[ "$(my -e 'SELECT @@skip_networking')" = 0 ]`,
		Redis:    ":",
	}[s.Engine]
	for began, delay := time.Now(), 50*time.Millisecond; ; delay = min(delay+delay/4, time.Second) {
		err := s.run(ctx, script, "")
		if exited, ok := errors.AsType[*shell.ExitError](err); !ok || exited.Code == exitNoClient {
			return err
		}
		if time.Since(began) > startLimit {
			return fmt.Errorf("it is not ready on its port after %v: %w", startLimit, err)
		}
		time.Sleep(delay)
	}
}

// exitNoClient is how login.sh says that waiting will not help.
const exitNoClient = 127

// Options are what a copy needs from its caller.
type Options struct {
	// StandIn returns the stand-in of the password that a verifier is of, or nil.
	StandIn func(account, verifier string) ([]byte, error)
	// Scrub replaces credentials in a schema by values of the same length.
	Scrub          func(string) string
	Progress, Warn func(string)
}

// A Snapshot is the tables that one transaction sees: those of a PostgreSQL database, or of a whole MySQL server.
type Snapshot struct {
	// Tables are to be bound to their rules before CopyTo, or else they are copied as they are.
	Tables []*anonymize.Table
	tables []*table
	reader *session
	engine engine
}

type engine interface {
	// read calls visit with each row of a part, or with only the first few, as tab-separated text with \N for NULL.
	read(s *session, t *table, from string, limit int, visit func(row []byte) error) error
	copyTo(ctx context.Context, s *Snapshot, target Server, options Options) error
}

// Snapshots opens each in turn, and ends its transaction when visit returns.
func (s Server) Snapshots(ctx context.Context, visit func(*Snapshot) error) error {
	if s.Engine == Postgres {
		return postgresSnapshots(ctx, s, visit)
	}
	return mysqlSnapshot(ctx, s, visit)
}

// CopyTo replaces the same databases of a server that has just been set up. It can be called once.
func (s *Snapshot) CopyTo(ctx context.Context, target Server, options Options) error {
	return s.engine.copyTo(ctx, s, target, options)
}

// Sample fills in the columns' Samples.
func (s *Snapshot) Sample() error {
	for _, t := range s.tables {
		if len(t.parts) == 0 || len(t.Columns) == 0 {
			continue
		}
		err := s.engine.read(s.reader, t, t.largestPart().from, sampleRows, func(row []byte) error {
			return eachField(row, len(t.Columns), func(i int, field []byte) error {
				if !isNull(field) && len(field) > 0 && len(field) < 64<<10 {
					t.Columns[i].Samples = append(t.Columns[i].Samples, string(unescape(nil, field)))
				}
				return nil
			})
		})
		if err != nil {
			return fmt.Errorf("read %s: %w", t.Names[0], err)
		}
	}
	return nil
}
