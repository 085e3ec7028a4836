// Package dryrun shows what a policy would make of a docker command or a compose file.
//
// The user's own docker client talks to the real proxy, so flags mean what they would in
// a real run. Behind the proxy is a fake daemon that runs nothing.
package dryrun

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"bulkhead/policy"
	"bulkhead/proxy"
	"bulkhead/proxy/tenant"
)

// Simulator describes the socket that a dry run imitates.
type Simulator struct {
	Policy *policy.Policy
	Caller proxy.Caller // with a Tenant, there is tenancy
	Repo   proxy.Repo
	Grants []proxy.Grant
	At     time.Time
	// Labels are those of every container and volume that a command names.
	Labels map[string]string
}

// Verdict is the decision on one request.
type Verdict struct {
	Operation string `json:"operation"`
	Target    string `json:"target"`
	policy.Decision
}

// verdicts collects the changes and the refusals.
type verdicts struct {
	mu   sync.Mutex
	list []Verdict
}

func (v *verdicts) add(verdict Verdict) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.list = append(v.list, verdict)
}

func (v *verdicts) observe(subject string, input *proxy.Input, decision policy.Decision) {
	if input.Changes || decision.Notable() {
		v.add(Verdict{input.Operation, subject, decision})
	}
}

// Record gets the refusals that are not the policy's, such as of a malformed request.
func (v *verdicts) Record(r proxy.Record) error {
	if !r.Decision.Allowed {
		v.add(Verdict{r.Operation, r.Target, r.Decision})
	}
	return nil
}

// Command judges the first change that `docker ARGS` asks for.
func (s Simulator) Command(ctx context.Context, args []string) ([]Verdict, error) {
	// A flag before the subcommand could name a real daemon, and other subcommands work without one.
	if len(args) == 0 || !slices.Contains([]string{"run", "create", "exec", "start", "stop", "restart", "kill", "rm", "pull", "volume", "network"}, args[0]) {
		return nil, errors.New("the command must begin with docker run, create, exec, start, stop, restart, kill, rm, pull, volume or network")
	}
	stop := func(context.Context, proxy.Change) error { return errors.New("this is a dry run") }
	daemon := newFakeDaemon()
	daemon.invented = map[string]string{}
	if maps.Copy(daemon.invented, s.Labels); s.Caller.Tenant != "" {
		daemon.invented[tenant.OwnerLabel] = s.Caller.Tenant
	}
	list, err := s.run(ctx, daemon, stop, args)
	if len(list) > 0 {
		// The client fails at the stop. Before that it may take a missing network for a missing image, and pull.
		first := list[0].Operation
		return slices.DeleteFunc(list, func(v Verdict) bool { return v.Operation != first }), nil
	}
	return nil, errors.Join(errors.New("no change reached the policy"), err)
}

// run uses audit mode, so that a client goes on past a refusal.
func (s Simulator) run(ctx context.Context, daemon *fakeDaemon, beforeChange func(context.Context, proxy.Change) error, args []string) ([]Verdict, error) {
	dir, err := os.MkdirTemp("", "eval")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	front, back := filepath.Join(dir, "proxy"), filepath.Join(dir, "daemon")
	seen := &verdicts{}
	server := proxy.New(proxy.Config{
		Dial:     func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", back) },
		Policy:   func() *policy.Policy { return s.Policy },
		Identify: func(net.Conn) (proxy.Caller, error) { return s.Caller, nil },
		Audit:    seen, Observe: seen.observe, AuditOnly: true, BeforeChange: beforeChange, Repo: s.Repo, At: s.At, Tenancy: s.tenancy(),
	})
	defer server.Close()
	upstream := &http.Server{Handler: daemon, ReadHeaderTimeout: time.Minute}
	defer upstream.Close()
	for path, serve := range map[string]func(net.Listener) error{front: server.Serve, back: upstream.Serve} {
		listener, err := new(net.ListenConfig).Listen(ctx, "unix", path)
		if err != nil {
			return nil, err
		}
		go func() { _ = serve(listener) }() // The client reports a socket that is not served.
	}
	_, err = docker(ctx, front, args...)
	seen.mu.Lock()
	defer seen.mu.Unlock()
	return slices.Clone(seen.list), err
}

func (s Simulator) tenancy() *proxy.Tenancy {
	if s.Caller.Tenant == "" {
		return nil
	}
	return &proxy.Tenancy{
		Ledger: tenant.NewLedger(), Grants: s.Grants, DockerSockets: []string{"/var/run/docker.sock", "/run/docker.sock"},
		OwnSocket: func(name string) (string, error) { return "/run/bulkhead/tenants/" + name + ".sock", nil },
	}
}

// docker runs the client with nothing but socket for a daemon.
func docker(ctx context.Context, socket string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, "docker", append([]string{"--host", "unix://" + socket}, args...)...)
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "DOCKER_CONTEXT=") || strings.HasPrefix(entry, "DOCKER_TLS")
	}), "DOCKER_HOST=unix://"+socket)
	cmd.Stdin = os.Stdin // For -it, docker wants a terminal before it asks for anything.
	output, err := cmd.Output()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("docker: %w: %s", err, strings.TrimSpace(string(failed.Stderr)))
	}
	return output, err
}
