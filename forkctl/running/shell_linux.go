package running

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"bulkhead/forkctl/hooks"
	"bulkhead/forkctl/seed"
	"bulkhead/internal/pathutil"
	"bulkhead/internal/reference"
	"bulkhead/isolate"
	"bulkhead/isolate/plan"
	"bulkhead/proxy"
)

// Shell is a command in one of a repo's sandboxes.
type Shell struct {
	*isolate.Sandbox
	// OnClose, if set, is called by Close.
	OnClose func()
	docker  io.Closer
}

// Close ends the command and everything that it started.
func (s *Shell) Close() {
	s.Sandbox.Close()
	s.docker.Close()
	if s.OnClose != nil {
		s.OnClose()
	}
}

// OpenShell starts a command in a new sandbox, whose Docker calls are judged as caller's.
func (c *Cell) OpenShell(caller proxy.Caller, spec isolate.SandboxSpec) (*Shell, error) {
	record := c.repo.record.Get()
	facts := hooks.Facts{
		GUID: record.GUID, Name: record.Name, Parent: record.Parent, IsFork: !record.Kind.IsProduction(),
		NetworkID: record.NetworkID, WorkingDir: plan.WorkingDir, Project: record.Project,
	}
	spec.Env = slices.Concat([]string{"LANG=C.UTF-8"}, spec.Env, facts.Env())
	tools := maps.Clone(hooks.Tools)
	maps.Copy(tools, spec.Tools)
	spec.Tools = tools
	if facts.IsFork && caller.Via != "" { // Users share forks, but not the logins that they keep in a home.
		spec.User = strconv.FormatUint(uint64(caller.UID), 10)
	}
	if err := errors.Join(c.offerSecrets(&spec), c.linkAliases(&spec)); err != nil {
		return nil, err
	}
	sandbox, err := c.startSandbox(spec)
	if err != nil {
		return nil, err
	}
	caller.Via = ViaSandbox
	return &Shell{Sandbox: sandbox, docker: c.repo.owner.ServeDocker(sandbox.Docker, &caller, c.process.DialDocker)}, nil
}

// offerSecrets tells a sandbox the names of the secrets.
func (c *Cell) offerSecrets(spec *isolate.SandboxSpec) error {
	state, err := c.repo.secrets()
	for _, prefix := range hooks.EnvPrefixes {
		for name, value := range SecretVariables(state, prefix+"SECRET_") {
			spec.Env = append(spec.Env, name+"="+value)
			if _, isFile := reference.FileKey(value); isFile {
				spec.Placeholders = append(spec.Placeholders, value) // Or compose warns that it is missing.
			}
		}
	}
	return err
}

// linkAliases lets compose find env files and build contexts by their aliases.
func (c *Cell) linkAliases(spec *isolate.SandboxSpec) error {
	aliases, err := c.repo.image.Aliases()
	links := map[string]string{}
	maps.Copy(links, spec.Links)
	for _, from := range slices.Sorted(maps.Keys(aliases)) {
		overlaps := func(link string) bool { return pathutil.Within(from, link) || pathutil.Within(link, from) }
		if seed.CanLink(from) && !slices.ContainsFunc(slices.Collect(maps.Keys(links)), overlaps) {
			links[from] = aliases[from]
		}
	}
	spec.Links = links
	return err
}

// Captured is the result of a command.
type Captured struct {
	Stdout []byte
	// Stderr is only the end of that stream.
	Stderr string
	Code   int
}

// Capture runs a command with no input to its end. It fails if the command, which errors call
// what, prints more than maxOutput bytes.
func (c *Cell) Capture(ctx context.Context, caller proxy.Caller, what string, spec isolate.SandboxSpec, maxOutput int) (Captured, error) {
	shell, err := c.OpenShell(caller, spec)
	if err != nil {
		return Captured{}, err
	}
	defer shell.Close()
	defer context.AfterFunc(ctx, func() { shell.Signal(syscall.SIGKILL) })()
	shell.Stdin.Close()
	var stderr tail
	var reading sync.WaitGroup
	reading.Go(func() { _, _ = io.Copy(&stderr, shell.Stderr) }) // Whatever can be read will do.
	stdout, err := io.ReadAll(io.LimitReader(shell.Stdout, int64(maxOutput)+1))
	if err != nil || len(stdout) > maxOutput {
		return Captured{}, cmp.Or(err, fmt.Errorf("%s printed more than %d MiB", what, maxOutput>>20))
	}
	reading.Wait()
	return Captured{stdout, strings.TrimSpace(string(stderr)), shell.Wait()}, context.Cause(ctx)
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	const kept = 2048
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-kept):]
	return len(p), nil
}

// lastLine returns the last line that is not blank.
func (t *tail) lastLine() string {
	text := bytes.TrimSpace(*t)
	return strings.TrimSpace(string(text[bytes.LastIndexAny(text, "\r\n")+1:]))
}
