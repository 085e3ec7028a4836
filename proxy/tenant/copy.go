package tenant

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/versions"

	"bulkhead/internal/pathutil"
	"bulkhead/proxy/lookup"
	"bulkhead/proxy/refusal"
	"bulkhead/proxy/route"
)

// Before patchedDocker, the daemon mounts a container's volumes for a copy by path, and a process that
// swaps in a symbolic link meanwhile can steer it to the host. So the containers that can write to the
// files are paused, and nothing that would let one run again is forwarded until the copy is safe.
const (
	patchedDocker = "29.10.1"
	fenceWait     = 30 * time.Second
)

// copyGuard holds one request's fences, and the containers that it has paused.
type copyGuard struct {
	scope  *Scope
	fences []*fence
	paused []string
}

// fence is a lock on paths. A request that copies holds it exclusively, and one that may start a process shares it.
type fence struct {
	paths     []string // the sources of writable mounts, and containers' ids
	exclusive bool
	lifted    chan struct{}
}

type mountPoint struct {
	Type, Source string
	RW           bool
}

// writer is a container, as far as it matters to a copy.
type writer struct {
	ID         string `json:"Id"`
	Name       string
	Mounts     []mountPoint
	HostConfig struct{ PidMode string }
	Config     struct{ Labels map[string]string }
	State      struct {
		Running, Paused, Restarting bool
		Health                      *struct{}
	}
}

// processes lists the containers whose processes this one sees, and so whose files it can open.
func (w writer) processes() []string {
	if joined, ok := strings.CutPrefix(w.HostConfig.PidMode, "container:"); ok {
		return []string{w.ID, joined}
	}
	return []string{w.ID}
}

// reach lists what the container can change.
func (g *copyGuard) reach(w writer, readOnlyToo bool) []string {
	paths := w.processes()
	for _, mount := range w.Mounts {
		if (mount.RW || readOnlyToo) && mount.Source != "" && (g.scope.SocketDir == "" || !pathutil.Within(mount.Source, g.scope.SocketDir)) {
			paths = append(paths, mount.Source)
		}
	}
	return paths
}

func overlap(these, those []string) bool {
	return slices.ContainsFunc(these, func(a string) bool {
		return slices.ContainsFunc(those, func(b string) bool { return pathutil.Within(a, b) || pathutil.Within(b, a) })
	})
}

// raiseFence takes the lock, after waiting for those that conflict with it. Release unlocks it.
func (g *copyGuard) raiseFence(paths []string, exclusive bool) error {
	own := &fence{paths, exclusive, make(chan struct{})}
	for due := time.After(fenceWait); ; {
		g.scope.Ledger.mu.Lock()
		i := slices.IndexFunc(g.scope.Ledger.fences, func(other *fence) bool {
			return (exclusive || other.exclusive) && !slices.Contains(g.fences, other) && overlap(paths, other.paths)
		})
		if i < 0 {
			g.scope.Ledger.fences, g.fences = append(g.scope.Ledger.fences, own), append(g.fences, own)
			g.scope.Ledger.mu.Unlock()
			return nil
		}
		lifted := g.scope.Ledger.fences[i].lifted
		g.scope.Ledger.mu.Unlock()
		select {
		case <-lifted:
		case <-due:
			return refusal.New(http.StatusConflict, "copy-race", "a copy and a start or stop cannot use a container's files at once").
				WithHint("try again when the other has ended")
		}
	}
}

// end lets the paused containers run again, and lifts the request's fences. A nil guard has neither.
func (g *copyGuard) end() {
	if g == nil {
		return
	}
	if len(g.paused) > 0 {
		aside, done := g.scope.aside()
		defer done()
		for _, id := range g.paused {
			_ = aside.Daemon.Act("/containers/"+id+"/unpause", nil, nil) // It may have been removed.
		}
	}
	if len(g.fences) > 0 {
		g.scope.Ledger.mu.Lock()
		defer g.scope.Ledger.mu.Unlock()
		g.scope.Ledger.fences = slices.DeleteFunc(g.scope.Ledger.fences, func(f *fence) bool { return slices.Contains(g.fences, f) })
		for _, f := range g.fences {
			close(f.lifted)
		}
	}
	g.paused, g.fences = nil, nil
}

// begin does nothing for a request that neither copies nor can set a process running. A signal resumes a paused container.
func (g *copyGuard) begin() error {
	copies := false
	switch g.scope.Request.Route.Operation {
	case "ContainerArchive", "ContainerArchiveInfo", "PutContainerArchive":
		copies = true
	case "ContainerStart", "ContainerRestart", "ContainerUnpause", "ContainerStop", "ContainerKill":
	default:
		return nil
	}
	if g.scope.TrustCopies {
		return nil
	}
	target, err := g.inspectWriter(g.scope.Request.Name)
	if err != nil {
		return err
	}
	if !copies {
		return g.raiseFence(g.reach(target, false), false)
	}
	var daemon struct{ Version string }
	if err := g.scope.Daemon.Get("/version", nil, &daemon); err != nil || versions.GreaterThanOrEqualTo(daemon.Version, patchedDocker) {
		return err
	}
	return g.pauseWriters(g.reach(target, true))
}

func (g *copyGuard) inspectWriter(id string) (w writer, err error) {
	err = g.scope.Daemon.Get("/containers/"+id+"/json", nil, &w)
	return w, err
}

// pauseWriters pauses the containers that can write to the files. It first extends its fence until it finds no more of
// them: a container that shares a writer's pid namespace can use the writer's files, and a concurrent copy must not
// resume a container that both copies need paused.
func (g *copyGuard) pauseWriters(paths []string) (err error) {
	var writers []writer
	for fenced := 0; fenced < len(paths); {
		if err := g.raiseFence(paths[fenced:], true); err != nil {
			return err
		}
		fenced = len(paths)
		if writers, err = g.runningWriters(paths); err != nil {
			return err
		}
		for _, w := range writers {
			for _, id := range w.processes() {
				if !slices.Contains(paths, id) {
					paths = append(paths, id)
				}
			}
		}
	}
	for _, w := range writers {
		if err := g.pause(w); err != nil {
			return err
		}
	}
	return nil
}

// runningWriters leaves out the operator's own containers, which no tenant controls.
func (g *copyGuard) runningWriters(paths []string) (writers []writer, err error) {
	var running []struct {
		ID     string `json:"Id"`
		Labels map[string]string
		Mounts []mountPoint
	}
	if err := g.scope.Daemon.Get("/containers/json", nil, &running); err != nil {
		return nil, err
	}
	for _, listed := range running {
		hasBind := slices.ContainsFunc(listed.Mounts, func(mount mountPoint) bool { return mount.Type == "bind" })
		if owner := listed.Labels[OwnerLabel]; owner == "" || owner != g.scope.Tenant && !hasBind {
			continue
		}
		w, err := g.inspectWriter(listed.ID)
		if err != nil && !lookup.IsMissing(err) {
			return nil, err
		}
		if w.State.Running && overlap(paths, g.reach(w, false)) {
			writers = append(writers, w)
		}
	}
	return writers, nil
}

func (g *copyGuard) pause(w writer) error {
	var reason string
	name := strings.TrimPrefix(w.Name, "/")
	switch {
	case !g.scope.owns(lookup.Object{Kind: route.Container, Labels: w.Config.Labels}):
		reason = "another tenant's container can write to the same files"
	case w.State.Paused:
		return nil
	case w.State.Restarting:
		reason = fmt.Sprintf("%s, which can write to the files, is restarting", name)
	case w.State.Health != nil: // Docker reports a container as unhealthy from a pause until its next check.
		reason = fmt.Sprintf("a pause of %s, which can write to the files, would fail its health check", name)
	default:
		err := g.scope.Daemon.Act("/containers/"+w.ID+"/pause", nil, nil)
		if err == nil {
			g.paused = append(g.paused, w.ID)
		}
		return err
	}
	return refusal.Forbidden("copy-race", "this Docker copies safely only while the files cannot change, and %s", reason).
		WithHint("stop or pause that container first, or pipe tar through docker exec; Docker %s needs neither", patchedDocker)
}
