package stack

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/moby/moby/client"
)

const keptErrorBytes = 2048

// Command is a program to run in a container. An empty User or Dir is the container's, and Env is added to the container's.
type Command struct {
	Argv, Env []string
	User, Dir string
}

// Process is a running Command. Reads get its standard output, of which there is a bounded amount.
type Process struct {
	frames
	conn net.Conn
	stop func() bool
}

// Exec starts a command. The connection to it ends with ctx.
func (s *Stack) Exec(ctx context.Context, id string, command Command) (_ *Process, retErr error) {
	exec, err := s.ExecCreate(ctx, id, client.ExecCreateOptions{
		Cmd: command.Argv, Env: command.Env, User: command.User, WorkingDir: command.Dir,
		AttachStdin: true, AttachStdout: true, AttachStderr: true,
	})
	if err != nil {
		return nil, err
	}
	// Not ExecAttach, which sets no bound on what it reads of the reply's head.
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://docker/exec/"+url.PathEscape(exec.ID)+"/start", strings.NewReader("{}"))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Content-Type": {"application/json"}, "Connection": {"Upgrade"}, "Upgrade": {"tcp"}}
	conn, err := s.dial(ctx)
	if err != nil {
		return nil, err
	}
	stream := bufio.NewReader(io.LimitReader(conn, maxReplyBytes))
	p := &Process{frames{stream: stream}, conn, context.AfterFunc(ctx, func() { conn.Close() })}
	defer func() {
		if retErr != nil {
			p.Close()
		}
	}()
	if err := request.Write(conn); err != nil {
		return nil, err
	}
	reply, err := http.ReadResponse(stream, request) //nolint:bodyclose // It is the connection.
	if err != nil {
		return nil, err
	}
	if reply.StatusCode != http.StatusSwitchingProtocols {
		return nil, fmt.Errorf("dockerd answered an exec with status %d", reply.StatusCode)
	}
	return p, nil
}

// Write writes to the process's standard input.
func (p *Process) Write(data []byte) (int, error) { return p.conn.Write(data) }

// CloseWrite ends the process's standard input.
func (p *Process) CloseWrite() error {
	if conn, ok := p.conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return p.conn.Close()
}

// Stderr returns the end of what the process wrote there, up to the last Read.
func (p *Process) Stderr() string { return string(p.stderr) }

// Close ends the process's input, and does not wait for it.
func (p *Process) Close() {
	p.stop()
	p.conn.Close()
}

// frames reads Docker's multiplexed stream. Unlike stdcopy it does not allocate the size that a frame claims.
type frames struct {
	stream io.Reader
	// merged makes standard error part of what is read.
	merged   bool
	left     uint32
	isStdout bool
	stderr   []byte
}

func (f *frames) Read(p []byte) (int, error) {
	for len(p) > 0 {
		for f.left == 0 {
			var head [8]byte
			if _, err := io.ReadFull(f.stream, head[:]); err != nil {
				return 0, err
			}
			f.isStdout, f.left = head[0] == 1, binary.BigEndian.Uint32(head[4:])
		}
		n, err := f.stream.Read(p[:min(int64(len(p)), int64(f.left))])
		f.left -= uint32(n)
		if f.isStdout || f.merged {
			return n, err
		}
		f.stderr = append(f.stderr, p[:n]...)
		f.stderr = f.stderr[max(0, len(f.stderr)-keptErrorBytes):]
		if err != nil {
			return 0, err
		}
	}
	return 0, nil
}
