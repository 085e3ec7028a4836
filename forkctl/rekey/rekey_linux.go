package rekey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"bulkhead/forkctl/stack"
)

const (
	// serverLimit is how long an entrypoint may take to start its server before the other containers go ahead.
	serverLimit = 20 * time.Second
	// rekeyLimit includes the server's recovery.
	rekeyLimit   = 5 * time.Minute
	releaseLimit = time.Minute
)

var errNoServer = errors.New("no such server runs in it")

// An engine is one kind of server that keeps passwords in its data.
type engine interface {
	traits() traits
	// runs reports whether a process is the server.
	runs(*server) bool
	// rekey gives each account whose password is known its stand-in.
	rekey(ctx context.Context, s *server, known *matcher) error
}

type traits struct {
	name string
	data signature
	// processes are parts of the names that the server, or the command that starts it, may have.
	processes []string
}

var engines = []engine{postgres{}, mysql{}, mongoDB{}, rabbitMQ{}}

// Config is a new fork that nobody has entered yet.
type Config struct {
	Docker *stack.Stack
	// Folders maps the cell's folders to where the daemon reads them.
	Folders     map[string]string
	Credentials []Credential
	// Hold says whether a container's next start is to be idle.
	Hold func(container string, held bool) error
}

// Rekeyer re-keys each data folder of a fork once, through whichever container turns out to serve it.
type Rekeyer struct {
	config    Config
	passwords []password

	// working is held for reading during a Rekey.
	working sync.RWMutex
	began   time.Time

	mu       sync.Mutex
	data     map[string][]dataDir // By container.
	outcomes map[string]outcome   // By data folder.
	unsafe   error
}

type outcome struct {
	container string
	data      dataDir
	// served is set once the folder's server has been found.
	served bool
	err    *Error
}

// Error is a database whose accounts may still have the parent's passwords.
type Error struct {
	Container, Engine string
	Err               error
}

func (e *Error) Error() string {
	return fmt.Sprintf("the %s data of container %s was not re-keyed, so it may refuse the fork's passwords: %v; "+
		"set them in a fork() hook, or let forks have the real one with `bulkhead repo secret set --fork-inherit`", e.Engine, e.Container, e.Err)
}

// New returns a Rekeyer, which does nothing if there are no credentials.
func New(config Config) *Rekeyer {
	return &Rekeyer{config: config, began: time.Now(), passwords: passwordsOf(config.Credentials), data: map[string][]dataDir{}, outcomes: map[string]outcome{}}
}

// DataServices returns those of the containers that seem to serve data, one for each data folder.
func (r *Rekeyer) DataServices(ctx context.Context, ids []string) (services []string) {
	nearest := map[string]outcome{}
	for _, id := range ids {
		for _, data := range r.dataIn(ctx, id) {
			if best, seen := nearest[data.path]; !seen || data.isLikelierThan(best.data) {
				nearest[data.path] = outcome{container: id, data: data}
			}
		}
	}
	for _, best := range nearest {
		services = append(services, best.container)
	}
	return services
}

func (r *Rekeyer) dataIn(ctx context.Context, id string) []dataDir {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, searched := r.data[id]; !searched && len(r.passwords) > 0 {
		if c, err := r.inspect(ctx, id); err == nil {
			r.data[id] = r.dataOf(ctx, c)
		}
	}
	return r.data[id]
}

// Rekey follows the start of any container. It returns when the container's servers have been re-keyed, or
// could not be, and reports whether there were any. The container is then running as usual, perhaps anew.
func (r *Rekeyer) Rekey(ctx context.Context, id string) (served bool) {
	r.working.RLock()
	defer r.working.RUnlock()
	for _, data := range r.dataIn(ctx, id) {
		served = r.rekey(ctx, id, data, serverLimit) || served
	}
	return served
}

// Finish re-keys the servers that came late, and returns the failures. After an
// error a server may be running without authentication, and nobody must get in.
func (r *Rekeyer) Finish(ctx context.Context) (failures []error, _ error) {
	r.working.Lock()
	defer r.working.Unlock()
	for _, late := range r.sortedOutcomes() {
		if c, err := r.inspect(ctx, late.container); late.err == nil || err != nil || c.State.Running {
			r.rekey(ctx, late.container, late.data, 0)
		}
	}
	for _, o := range r.sortedOutcomes() {
		if o.err != nil && !slices.ContainsFunc(failures, func(e error) bool { return e.Error() == o.err.Error() }) {
			failures = append(failures, o.err)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return failures, cmp.Or(r.unsafe, context.Cause(ctx))
}

// FoundServer reports whether any server has been found so far.
func (r *Rekeyer) FoundServer() bool {
	return slices.ContainsFunc(r.sortedOutcomes(), func(o outcome) bool { return o.served })
}

func (r *Rekeyer) sortedOutcomes() []outcome {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.SortedFunc(maps.Values(r.outcomes), func(a, b outcome) int { return cmp.Compare(a.data.path, b.data.path) })
}

func (r *Rekeyer) isServed(data dataDir) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.outcomes[data.path].served
}

func (r *Rekeyer) rekey(ctx context.Context, id string, data dataDir, patience time.Duration) (served bool) {
	if r.isServed(data) {
		return false
	}
	ctx, cancel := context.WithTimeoutCause(ctx, rekeyLimit, fmt.Errorf("it took more than %v", rekeyLimit))
	defer cancel()
	s, err := r.awaitServer(ctx, id, data, patience)
	if s != nil {
		err = data.engine.rekey(ctx, s, &matcher{passwords: slices.Clone(r.passwords), cancelled: ctx.Err})
		r.release(ctx, s)
	}
	r.noteOutcome(ctx, id, data, s != nil, err)
	return s != nil
}

func (r *Rekeyer) noteOutcome(ctx context.Context, id string, data dataDir, served bool, err error) {
	result := outcome{container: id, data: data, served: served}
	if err != nil {
		c, _ := r.inspect(context.WithoutCancel(ctx), id) // Its id will do for a name.
		result.err = &Error{stack.Line(cmp.Or(strings.TrimPrefix(c.Name, "/"), id)), data.engine.traits().name, cmp.Or(context.Cause(ctx), err)}
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.outcomes[data.path].served {
		r.outcomes[data.path] = result
	}
	for _, other := range r.data[id] { // Such as the folder that an upgrade has left.
		if result.served && other.engine == data.engine {
			r.outcomes[other.path] = result
		}
	}
}

// release ends a server's maintenance, also after a cancellation.
func (r *Rekeyer) release(ctx context.Context, s *server) {
	if !s.held {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseLimit)
	defer cancel()
	if err := s.restart(ctx, false); err != nil {
		if c, inspectErr := r.inspect(ctx, s.container); inspectErr != nil || c.State.Running {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.unsafe = fmt.Errorf("end the maintenance of container %.12s: %w", s.container, err)
		}
	}
}

func (r *Rekeyer) inspect(ctx context.Context, id string) (container.InspectResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, releaseLimit)
	defer cancel()
	found, err := r.config.Docker.ContainerInspect(ctx, id, client.ContainerInspectOptions{})
	if err == nil && found.Container.State == nil {
		err = errors.New("dockerd reported a container without a state")
	}
	return found.Container, err
}
