package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"bulkhead/internal/api"
	"bulkhead/internal/fault"
	"bulkhead/internal/machine"
)

// forwardIdle is how long a forwarded Docker socket outlasts its last new connection.
const forwardIdle = 24 * time.Hour

// tunnel sends a listener's connections through an operation until ctx ends.
func tunnel[Params any](ctx context.Context, s *session, op api.Operation[Params, api.None], params Params, listener net.Listener, ready func()) error {
	carrying, cancel := context.WithCancel(ctx)
	defer cancel()
	with := s.attachments()
	with.Reached = func(api.Milestone) {
		s.progress("")
		ready()
	}
	if err := api.Tunnel(carrying, listener, &with); err != nil {
		return err
	}
	if _, err := call(ctx, s, op, params, with); ctx.Err() == nil {
		return err
	}
	return nil
}

func repoTunnel(s *session) *cobra.Command {
	var localPort uint16
	perform := func(ctx context.Context, params api.TunnelParams) (api.None, error) {
		listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(int(localPort)))
		if err != nil {
			return api.None{}, fault.Explain(err, "").Try("Leave out --local-port to get a free one")
		}
		return api.None{}, tunnel(ctx, s, api.RepoTunnel, params, listener, func() {
			out := s.stdout
			if s.format == formatJSON {
				out = s.stderr
			}
			fmt.Fprintf(out, "%s leads to port %d of %s, until Ctrl-C\n", listener.Addr(), params.Port, params.Name)
		})
	}
	cmd := command[api.TunnelParams, api.None]{Operation: api.RepoTunnel, perform: perform}.cobra(s)
	cmd.Flags().Uint16Var(&localPort, "local-port", 0, "listen on this `port` of 127.0.0.1 (default: a free one)")
	return cmd
}

// env is `repo env`. For another machine it leaves a process behind that forwards a local socket.
func (s *session) env(ctx context.Context, params api.Named) (api.Env, error) {
	env, err := call(ctx, s, api.RepoEnv, params, s.attachments())
	if err != nil || s.remote.name == "" {
		return env, err
	}
	m, err := machine.Find(s.remote.name)
	if err != nil {
		return env, err
	}
	// An agent gets a socket of its own, with its own rights.
	socket, err := m.Socket(fmt.Sprint(env.DockerHost, s.remote.claim))
	if err == nil && !machine.IsListening(socket) {
		err = startForwarder(m, params.Name, socket)
	}
	return api.Env{DockerHost: machine.DockerHost(socket)}, err
}

// startForwarder waits for it, so that it still has its ancestry when it connects.
func startForwarder(m machine.Machine, repo, socket string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(self, "-m", m.Name, "-o", "json", "machine", "forward", "--", repo, socket)
	machine.Detach(cmd)
	output, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	var answer api.Envelope[any]
	if json.NewDecoder(output).Decode(&answer) == nil && answer.Success {
		return cmd.Process.Release()
	}
	if err = cmd.Wait(); len(answer.Errors) > 0 {
		err = answer.Errors[0]
	}
	return fault.Errorf(fault.Unreachable, "the socket of %s could not be forwarded: %v", repo, err).Try("Run the command again")
}

func machineForward(s *session) *cobra.Command {
	return &cobra.Command{
		Use: "forward REPO SOCKET", Hidden: true, Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, cancel := context.WithCancel(cmd.Context())
			defer cancel()
			signal.Ignore(syscall.SIGPIPE) // Nobody reads its output for long.
			params := api.Named{Name: args[0]}
			repo, err := call(ctx, s, api.RepoStatus, params, s.attachments())
			if err != nil {
				return err
			}
			listener, err := machine.Listen(args[1])
			if err != nil {
				return err
			}
			guarded := &guardedListener{Listener: listener, idle: time.AfterFunc(forwardIdle, cancel)}
			if repo.Kind == "grand" && s.remote.claim.AgentBy == "" {
				guarded.refuse = func(conn net.Conn) bool { return s.remote.signs.OfPeer(conn).AgentBy != "" }
			}
			return tunnel(ctx, s, api.RepoDocker, params, guarded, func() { s.unwritten = s.printEnvelope(api.Envelope[any]{Success: true}) })
		},
	}
}

// guardedListener keeps agents off a socket that a person opened to a grand.
type guardedListener struct {
	net.Listener
	idle   *time.Timer
	refuse func(net.Conn) bool
}

const agentAtTheDoor = "HTTP/1.1 403 Forbidden\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n" +
	`{"message": "a person opened this socket to a grand (production) repository; an agent works in a fork of it"}`

func (l *guardedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		l.idle.Reset(forwardIdle)
		if err != nil || l.refuse == nil || !l.refuse(conn) {
			return conn, err
		}
		go func() {
			defer conn.Close()
			_ = conn.SetDeadline(time.Now().Add(10 * time.Second))
			if _, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
				_, _ = io.WriteString(conn, agentAtTheDoor)
			}
		}()
	}
}
