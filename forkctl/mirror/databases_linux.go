package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"bulkhead/forkctl/mirror/database"
	"bulkhead/forkctl/mirror/shell"
	"bulkhead/forkctl/rekey"
	"bulkhead/internal/fault"
)

const (
	// stopSeconds is what a database that has just been loaded gets to write its pages.
	stopSeconds = 1800
	// shortestScrubbed keeps a password such as "postgres" from being replaced in a schema, where it is also a name.
	shortestScrubbed = 16
)

func serverIn(docker *client.Client, c container.InspectResponse, engine database.Engine) database.Server {
	place := shell.Exec{Docker: docker, Container: c.ID}
	for i, arg := range c.Args {
		if i > 0 && c.Args[i-1] == "--requirepass" {
			place.Env = []string{"GIVEN_PASSWORD=" + arg}
		} else if _, rest, found := strings.Cut(arg, "--requirepass "); found { // It is a line for a shell.
			password, _, _ := strings.Cut(rest, " ")
			place.Env = []string{"GIVEN_PASSWORD=" + strings.Trim(password, `"'`)}
		}
	}
	return database.Server{Engine: engine, Shell: place}
}

// start starts a container's server, and quotes its last words if it ends instead.
func start(ctx context.Context, docker *client.Client, id string, engine database.Engine) (server database.Server, _ error) {
	found, err := docker.ContainerInspect(ctx, id, client.ContainerInspectOptions{})
	if err == nil {
		_, err = docker.ContainerStart(ctx, id, client.ContainerStartOptions{})
	}
	if err != nil {
		return server, err
	}
	server = serverIn(docker, found.Container, engine)
	if err = server.AwaitStart(ctx); err == nil {
		return server, nil
	}
	var words strings.Builder
	if log, err := docker.ContainerLogs(ctx, id, client.ContainerLogsOptions{ShowStdout: true, ShowStderr: true, Tail: "5"}); err == nil {
		defer log.Close()
		_, _ = stdcopy.StdCopy(&words, &words, io.LimitReader(log, 4096)) // Whatever can be read will do.
	}
	return server, &startError{err, strings.Join(strings.Fields(words.String()), " ")}
}

// explain gives a client's words a remedy, unless the error has one.
func (db *service) explain(verb string, err error) error {
	if _, known := errors.AsType[*fault.Error](err); known || errors.Is(err, context.Canceled) {
		return err
	}
	return fault.Errorf(fault.Failed, "%s the database of the service %s: %v", verb, db.name, err).
		Try("Fix that at the source or in the rules, and try again; if the mirror is full, raise its size")
}

// A startError keeps the log apart, since that of a source may hold anything.
type startError struct {
	error
	log string
}

func (s *stack) serverAtSource(ctx context.Context, db *service) (database.Server, error) {
	if s.Source.Checkpoint {
		return start(ctx, s.Source.Docker, db.member.ID, db.engine)
	}
	return serverIn(s.Source.Docker, db.member.details, db.engine), nil
}

// withSource lends out the way to a database. One at a URL needs the target prepared, whose image has the clients.
func (c *copier) withSource(ctx context.Context, db *service, use func(database.Server) error) error {
	if db.url == nil {
		source, err := c.serverAtSource(ctx, db)
		if err != nil {
			return err
		}
		return use(source)
	}
	made, err := c.containerOf(db)
	network, networkErr := c.target.Network()
	if err := cmp.Or(err, networkErr); err != nil {
		return err
	}
	return withURL(ctx, db.url, c.docker, network, made.ImageID, use)
}

func (c *copier) copyDatabases(ctx context.Context) error {
	for _, db := range c.databases {
		if db.skipped {
			continue
		}
		if err := c.withSource(ctx, db, func(source database.Server) error { return c.copyDatabase(ctx, db, source) }); err != nil {
			return db.explain("copy", err)
		}
	}
	return nil
}

func (c *copier) copyDatabase(ctx context.Context, db *service, source database.Server) error {
	var r refusals
	made, err := c.containerOf(db)
	if err == nil && db.url != nil {
		err = c.check(ctx, db, source, &r)
	}
	if err := cmp.Or(err, r.err()); err != nil {
		return err
	}
	c.progressf("set up %s", db.name)
	target, err := start(ctx, c.docker, made.ID, db.engine)
	if failed, ok := errors.AsType[*startError](err); ok {
		return fmt.Errorf("its new server did not start: %w; its log ends: %s", err, failed.log)
	} else if err != nil {
		return err
	}
	if db.engine == database.Redis {
		if err = database.CopyRedis(ctx, source, target, c.options(ctx, db).Progress); err == nil {
			_, err = c.docker.ContainerStop(ctx, made.ID, client.ContainerStopOptions{Timeout: new(0)})
		}
		return err
	}
	err = source.Snapshots(ctx, func(snapshot *database.Snapshot) error {
		c.bind(db, snapshot.Tables, &r) // Again, since a migration may have run meanwhile.
		if err := r.err(); err != nil {
			return err
		}
		return snapshot.CopyTo(ctx, target, c.options(ctx, db))
	})
	if err == nil {
		_, err = c.docker.ContainerStop(ctx, made.ID, client.ContainerStopOptions{Timeout: new(stopSeconds)})
	}
	return err
}

func (c *copier) options(ctx context.Context, db *service) database.Options {
	var pairs []string
	for _, credential := range c.credentials {
		if len(credential.Real) >= shortestScrubbed && len(credential.Real) == len(credential.StandIn) {
			pairs = append(pairs, string(credential.Real), string(credential.StandIn))
		}
	}
	return database.Options{
		StandIn: rekey.StandIns(ctx, c.credentials), Scrub: strings.NewReplacer(pairs...).Replace,
		Progress: func(step string) { c.Progress(db.name + ": " + step) }, Warn: func(message string) { c.Warn(db.name + ": " + message) },
	}
}

// rekeyPlainCopies is for the databases that came as files, with production's verifiers in them.
func (c *copier) rekeyPlainCopies(ctx context.Context) error {
	var ids []string
	for _, a := range c.areas {
		for _, m := range a.writers {
			if made := c.counterpart(m); made != nil && a.holds != "" && !a.skipped && !slices.Contains(ids, made.ID) {
				ids = append(ids, made.ID)
			}
		}
	}
	return c.target.Rekey(ctx, ids)
}
