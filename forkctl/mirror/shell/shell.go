// Package shell runs POSIX shell scripts wherever a mirror's data lies: on this machine, in a
// container that runs already, or in one that is made for the purpose.
package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"time"
)

const keptErrorBytes = 16 << 10

// Command is a script with its arguments and streams. Arguments show in Docker's events, so no secret is one.
type Command struct {
	Script string
	Args   []string
	// Stdin and Stdout may be nil. A read of Stdin may still be under way when Run returns.
	Stdin  io.Reader
	Stdout io.Writer
}

func (c Command) argv() []string { return append([]string{"/bin/sh", "-c", c.Script, "sh"}, c.Args...) }

// Runner is a place for commands. Run returns an *ExitError if the script fails.
type Runner interface {
	Run(context.Context, Command) error
}

// ExitError is a script that ended with a code other than 0.
type ExitError struct {
	Code int
	// Stderr is the start of what it wrote there.
	Stderr string
}

func (e *ExitError) Error() string {
	var lines []string
	for line := range strings.Lines(e.Stderr) {
		if !strings.Contains(strings.ToLower(line), "warning") {
			lines = append(lines, strings.Fields(line)...)
		}
	}
	return fmt.Sprintf("%.600s", cmp.Or(strings.Join(lines, " "), fmt.Sprintf("exit code %d", e.Code)))
}

// head keeps the start of what is written to it.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	*h = append(*h, p[:min(len(p), keptErrorBytes-len(*h))]...)
	return len(p), nil
}

func (h head) outcome(code int) error {
	if code == 0 {
		return nil
	}
	return &ExitError{code, string(h)}
}

// Local runs commands on this machine.
type Local struct{}

// Run implements Runner.
func (Local) Run(ctx context.Context, c Command) error {
	var stderr head
	cmd := exec.CommandContext(ctx, c.argv()[0], c.argv()[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = c.Stdin, c.Stdout, &stderr, time.Minute
	err := cmd.Run()
	if exited, ok := errors.AsType[*exec.ExitError](err); ok && ctx.Err() == nil {
		return stderr.outcome(exited.ExitCode())
	}
	return err
}

// Stream starts a command, and returns its output. A read ends with the command's error, or with io.EOF.
// Close ends the command, and waits until Run has returned.
func Stream(ctx context.Context, runner Runner, c Command) io.ReadCloser {
	ctx, cancel := context.WithCancel(ctx)
	output, sink := io.Pipe()
	s := stream{output, cancel, make(chan struct{})}
	c.Stdout = sink
	go func() {
		defer close(s.done)
		err := runner.Run(ctx, c)
		if input, ok := c.Stdin.(*io.PipeReader); ok { // Its writer must not wait for a command that is gone.
			input.CloseWithError(err)
		}
		sink.CloseWithError(err)
	}()
	return s
}

type stream struct {
	*io.PipeReader
	cancel func()
	done   chan struct{}
}

func (s stream) Close() error {
	s.cancel()
	s.PipeReader.Close()
	<-s.done
	return nil
}
