package machine

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"bulkhead/internal/api"
	"bulkhead/internal/fault"
)

const (
	// ServeCommand is the bridge at the far end.
	ServeCommand = "bulkhead machine serve"

	exitNotFound = 127
	// maxNoise is how much a login shell may print before the greeting.
	maxNoise = 1 << 20
	// maxControlPath is what macOS allows a socket's path, less the 17 bytes that ssh adds to it at first.
	maxControlPath = 103 - 17
)

// Socket returns the path of a socket of the user's that belongs to this machine and purpose.
func (m Machine) Socket(purpose string) (string, error) {
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir = filepath.Join(dir, "bulkhead")
	sum := sha256.Sum256(fmt.Appendf(nil, "%#v %s", m, purpose))
	return filepath.Join(dir, fmt.Sprintf("%x", sum[:8])), os.MkdirAll(dir, 0o700)
}

// ssh returns the command that runs ssh with args after the options.
func (m Machine) ssh(args ...string) (*exec.Cmd, error) {
	options := []string{"-T", "-o", "RemoteCommand=none", "-o", "ClearAllForwardings=yes", "-o", "ForwardAgent=no", "-o", "ServerAliveInterval=30"}
	if m.Identity != "" {
		options = append(options, "-i", m.Identity, "-o", "IdentitiesOnly=yes")
	}
	socket, err := m.Socket("ssh")
	switch {
	case err != nil:
		return nil, err
	case runtime.GOOS == "windows" || len(socket) > maxControlPath:
		// It cannot share a connection of ours, and one that the user's configuration shares may have logged in with another key.
		options = append(options, "-S", "none")
	default:
		options = append(options, "-S", strings.ReplaceAll(socket, "%", "%%"), "-o", "ControlMaster=auto", "-o", "ControlPersist=10m")
	}
	cmd := exec.Command("ssh", append(options, args...)...)
	cmd.WaitDelay = time.Second
	return cmd, cmd.Err
}

// Command returns the command that runs a constant line on the machine.
func (m Machine) Command(line string) (*exec.Cmd, error) {
	// ssh would only warn, and go on with the user's own keys, which may have more rights.
	if _, err := os.Stat(m.Identity); m.Identity != "" && err != nil {
		return nil, fault.Errorf(fault.Unreachable, "the key for %s cannot be read: %v", m.Name, err).
			Try("Put it back, or remove the machine and add it again", "bulkhead", "machine", "remove", m.Name)
	}
	if m.Sudo {
		line = "sudo -n " + line
	}
	cmd, err := m.ssh("--", m.Destination, line)
	if errors.Is(err, exec.ErrNotFound) {
		return nil, fault.Errorf(fault.Unsupported, "ssh is not installed").Try("Install OpenSSH's client")
	}
	return cmd, err
}

func (m Machine) disconnect() {
	if cmd, err := m.ssh("-O", "exit", "--", m.Destination); err == nil {
		_ = cmd.Run() // It fails if there is no connection.
	}
}

// Conn is a connection to a machine's daemon, on which the client's claim comes next.
type Conn struct {
	io.Reader
	io.WriteCloser
	Greeting api.Greeting
	cmd      *exec.Cmd
}

// Close ends the connection.
func (c *Conn) Close() error {
	c.WriteCloser.Close()
	_ = c.cmd.Process.Kill() // The shared connection is another process.
	_ = c.cmd.Wait()
	return nil
}

// Dial connects to the machine's daemon.
func (m Machine) Dial(ctx context.Context) (*Conn, error) {
	cmd, err := m.Command(ServeCommand)
	if err != nil {
		return nil, err
	}
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	input, inputErr := cmd.StdinPipe()
	output, outputErr := cmd.StdoutPipe()
	if err := cmp.Or(inputErr, outputErr); err != nil {
		return nil, err
	}
	if err := startShielded(cmd); err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })()
	reader := bufio.NewReader(output)
	conn := &Conn{Reader: reader, WriteCloser: input, cmd: cmd}
	if !readGreeting(reader, &conn.Greeting) {
		input.Close()
		output.Close()
		return nil, m.Failure(cmd.Wait(), complaints.String())
	}
	if err := m.check(conn.Greeting); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// readGreeting passes over whatever the login shell prints.
func readGreeting(reader *bufio.Reader, into *api.Greeting) bool {
	var line []byte
	for range maxNoise {
		next, err := reader.ReadByte()
		if err != nil {
			return false
		}
		if line = append(line, next); next != '\n' {
			continue
		}
		if start := bytes.LastIndex(line, []byte(`{"bulkhead":`)); start >= 0 {
			return json.Unmarshal(line[start:], into) == nil
		}
		line = line[:0]
	}
	return false
}

func (m Machine) check(greeting api.Greeting) error {
	if greeting.Version != api.Version {
		return fault.Errorf(fault.Unsupported, "%s runs Bulkhead %s (protocol %d), which cannot work with this one, %s (protocol %d)",
			m.Name, greeting.Release, greeting.Version, api.Release, api.Version).
			Try("Install the same version on both; `bulkhead machine setup " + m.Name + " --package FILE` does it there")
	}
	if greeting.Error != nil {
		greeting.Error.Message = "on " + m.Name + ", " + greeting.Error.Message
		return greeting.Error
	}
	return nil
}

// Failure explains a command on the machine that gave no answer.
func (m Machine) Failure(err error, complaints string) error {
	if exited, ok := errors.AsType[*exec.ExitError](err); ok && exited.ExitCode() == exitNotFound {
		return fault.Errorf(fault.Unreachable, "Bulkhead is not installed on %s", m.Name).
			Try("Install it with `bulkhead machine setup " + m.Name + " --package FILE`")
	}
	lines := strings.Split(strings.TrimSpace(complaints), "\n")
	return fault.Errorf(fault.Unreachable, "%s did not answer: %s", m.Name, cmp.Or(strings.TrimSpace(lines[len(lines)-1]), fmt.Sprint(err))).
		Try("See whether ssh gets there", "ssh", m.Destination, "true")
}
