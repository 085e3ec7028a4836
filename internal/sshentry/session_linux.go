package sshentry

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/creack/pty"
	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"
)

// session is one channel of that type; RFC 4254, section 6, has its requests.
type session struct {
	ssh.Channel
	env []string
	// size is set once the client has asked for a terminal, and terminal once the command has it.
	size     *pty.Winsize
	terminal *os.File
	process  *os.Process
	started  bool
}

func serveSession(offer ssh.NewChannel) {
	channel, requests, err := offer.Accept()
	if err != nil {
		return
	}
	s := &session{Channel: channel}
	for request := range requests {
		run, ok := s.handle(request)
		_ = request.Reply(ok, nil) // The client may have left.
		if run != nil {
			s.started = true
			go func() { s.finish(run()) }()
		}
	}
	if s.terminal != nil {
		_ = s.process.Signal(syscall.SIGHUP) // It may have ended.
		s.terminal.Close()
	}
}

// handle returns, for a request that starts something, the function that sees it to its end.
func (s *session) handle(request *ssh.Request) (run func() error, ok bool) {
	var text struct{ Value string }
	parse := func(into any) bool { return ssh.Unmarshal(request.Payload, into) == nil }
	if request.Type == "window-change" {
		var size struct{ Columns, Rows, Width, Height uint32 }
		return nil, parse(&size) && s.resize(size.Rows, size.Columns)
	}
	if s.started {
		return nil, false
	}
	switch request.Type {
	case "env":
		var variable struct{ Name, Value string }
		// The sandbox's own variables stay: it has only its own locale, for one.
		if ok = parse(&variable); ok && os.Getenv(variable.Name) == "" && !strings.HasPrefix(variable.Name, "LC_") {
			s.env = append(s.env, variable.Name+"="+variable.Value)
		}
	case "pty-req":
		var wanted struct {
			Term                         string
			Columns, Rows, Width, Height uint32
			Modes                        string
		}
		ok = parse(&wanted) && s.resize(wanted.Rows, wanted.Columns)
		s.env = append(s.env, "TERM="+wanted.Term)
	case "shell":
		return s.start(), true
	case "exec":
		if parse(&text) {
			return s.start("-c", "--", text.Value), true
		}
	case "subsystem":
		if parse(&text) && text.Value == "sftp" {
			return s.serveSFTP, true
		}
	}
	return nil, ok
}

func (s *session) resize(rows, columns uint32) bool {
	s.size = &pty.Winsize{Rows: uint16(rows), Cols: uint16(columns)}
	return s.terminal == nil || pty.Setsize(s.terminal, s.size) == nil
}

func (s *session) serveSFTP() error {
	server, err := sftp.NewServer(s.Channel)
	if err != nil {
		return err
	}
	return server.Serve()
}

func (s *session) start(args ...string) (wait func() error) {
	cmd := exec.Command("bash", args...)
	cmd.Env = append(os.Environ(), s.env...)
	var stdin io.WriteCloser
	var err error
	if s.size != nil {
		s.terminal, err = pty.StartWithSize(cmd, s.size)
		stdin = s.terminal
	} else if stdin, err = cmd.StdinPipe(); err == nil { // With cmd.Stdin, Wait would wait for the end of the input.
		cmd.Stdout, cmd.Stderr = s, s.Stderr()
		err = cmd.Start()
	}
	s.process = cmd.Process
	terminal := s.terminal
	return func() error {
		if err != nil {
			return err
		}
		go func() {
			if _, _ = io.Copy(stdin, s); terminal == nil { // The command need not read it all.
				stdin.Close()
			}
		}()
		if terminal != nil {
			_, _ = io.Copy(s, terminal) // A terminal ends with an error.
		}
		return cmd.Wait()
	}
}

// finish reports an exit code as a shell would.
func (s *session) finish(err error) {
	defer s.Close()
	code := 0
	if exited, ok := errors.AsType[*exec.ExitError](err); ok {
		if code = exited.ExitCode(); code < 0 {
			code = 128 + int(exited.Sys().(syscall.WaitStatus).Signal())
		}
	} else if err != nil && !errors.Is(err, io.EOF) {
		code = 1
		fmt.Fprintln(s.Stderr(), "bulkhead:", err)
	}
	_, _ = s.SendRequest("exit-status", false, ssh.Marshal(struct{ Code uint32 }{uint32(code)})) // The client may have left.
}
