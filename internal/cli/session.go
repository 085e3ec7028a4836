package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"bulkhead/internal/api"
	"bulkhead/internal/fault"
)

// quietFor is how long a command may take before it says what it is doing.
const quietFor = time.Second

// chunkSize is how much output is gathered for one write.
const chunkSize = 64 << 10

type format string

const (
	formatText format = "text"
	formatJSON format = "json"
)

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) Set(value string) error {
	if format(value) != formatText && format(value) != formatJSON {
		return errors.New("use text or json")
	}
	*f = format(value)
	return nil
}

// session is one run of a command, and all that it prints.
type session struct {
	format  format
	command string
	remote  remote
	// socket, if set, answers in place of the daemon.
	socket string
	// operations has, for each command that is one operation, its name and its parameters as parsed so far.
	operations map[*cobra.Command]func() (string, any)
	// began is set once the command line has been accepted.
	began bool
	// releaseSignals gives up the handling of Ctrl-C, which cancels the command's context.
	releaseSignals func()
	// stdout and stderr are safe for text that came from a repo.
	stdout, stderr io.Writer
	data           any
	exitCode       int
	// items counts those of the data that printItem has printed.
	items int
	// unwritten is why the result could not be printed.
	unwritten error

	mu       sync.Mutex
	warnings []string
	slow     *time.Timer
	isSlow   bool
	step     string
}

func newSession(releaseSignals func()) *session {
	s := &session{format: formatText, releaseSignals: releaseSignals, stdout: printable(os.Stdout), stderr: printable(os.Stderr), warnings: []string{}}
	s.operations = map[*cobra.Command]func() (string, any){}
	s.slow = time.AfterFunc(quietFor, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.isSlow = true
		s.printStep()
	})
	return s
}

func (s *session) attachments() api.Attachments {
	return api.Attachments{Stderr: s.stderr, Progress: s.progress, Warn: s.warn}
}

// progress notes the step that has begun; "" means that none is under way.
func (s *session) progress(step string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.step = step
	s.printStep()
}

func (s *session) printStep() {
	if s.isSlow && s.step != "" {
		fmt.Fprintf(s.stderr, "… %s\n", oneLine(s.step))
	}
}

func (s *session) warn(message string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.warnings = append(s.warnings, message)
	if s.format == formatText {
		fmt.Fprintf(s.stderr, "warning: %s\n", oneLine(message))
	}
}

// report gives the command its result, which show prints for people.
func report[Result any](s *session, result Result, show func(io.Writer, Result)) {
	s.progress("")
	s.data = result
	if s.format == formatText && show != nil {
		out := bufio.NewWriterSize(s.stdout, chunkSize)
		show(out, result)
		s.unwritten = cmp.Or(s.unwritten, out.Flush())
	}
}

// finish prints the end of the command and returns its exit code.
func (s *session) finish(err error) int {
	s.progress("")
	failures := []*fault.Error{}
	err = cmp.Or(err, s.unwritten)
	if err != nil {
		failures = append(failures, fault.Explain(err, ""))
		s.remote.adapt(failures[0], runtime.GOOS)
		s.exitCode = failures[0].Code.ExitCode()
	}
	if s.format == formatJSON && (err != nil || s.data != nil) {
		envelope := api.Envelope[any]{Success: s.exitCode == 0, Command: s.command, Data: s.data, Errors: failures, Warnings: s.warnings}
		if err := s.printEnvelope(envelope); err != nil {
			fmt.Fprintln(s.stderr, "error:", err)
			return 1
		}
		return s.exitCode
	}
	for _, failure := range failures {
		fmt.Fprintln(s.stderr, "error:", failure.Message)
		for _, option := range failure.Next.Options {
			fmt.Fprintln(s.stderr, "hint:", oneLine(option.String()))
		}
	}
	return s.exitCode
}
