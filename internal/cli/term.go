package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"bulkhead/internal/api"
)

// maxCaptured bounds each stream that `-o json` holds in memory.
const maxCaptured = 16 << 20

func termConnect(s *session) *cobra.Command {
	return command[api.TermParams, api.Exit]{Operation: api.TermConnect, perform: s.connectTerminal}.cobra(s)
}

func (s *session) connectTerminal(ctx context.Context, params api.TermParams) (api.Exit, error) {
	return s.onTerminal(ctx, func(ctx context.Context, screen api.Screen, with api.Attachments) (api.Exit, error) {
		params.Screen = screen
		return call(ctx, s, api.TermConnect, params, with)
	})
}

// onTerminal lends this process's streams and signals to a call that runs a command.
func (s *session) onTerminal(ctx context.Context, run func(context.Context, api.Screen, api.Attachments) (api.Exit, error)) (api.Exit, error) {
	var screen api.Screen
	events := make(chan api.Event, 16)
	with := s.attachments()
	with.Stdin, with.Stdout, with.Stderr, with.Events = os.Stdin, os.Stdout, os.Stderr, events
	var stdout, stderr capture
	if s.format == formatJSON {
		with.Stdout, with.Stderr = &stdout, &stderr
	} else if term.IsTerminal(int(os.Stdin.Fd())) {
		screen = api.Screen{Terminal: windowSize(), Term: os.Getenv("TERM")}
	}

	// Until the command runs, a signal cancels the call. From then on it is the command's.
	callCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	keepCall := context.AfterFunc(ctx, cancel)
	restore := func() {}
	with.Progress = func(step string) {
		if step != api.Connected {
			s.progress(step)
			return
		}
		s.progress("")
		keepCall()
		go forwardSignals(callCtx, events)
		if screen.Terminal != nil {
			restore = makeRaw(s)
		}
	}
	exit, err := run(callCtx, screen, with)
	restore()
	if stdout.cut || stderr.cut {
		s.warn(fmt.Sprintf("the output was cut at %d MiB; without -o json all of it is printed", maxCaptured>>20))
	}
	exit.Stdout, exit.Stderr, s.exitCode = stdout.text.String(), stderr.text.String(), exit.Code
	return exit, err
}

// windowSize returns nil if the output is not a terminal.
func windowSize() *api.WindowSize {
	columns, rows, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil {
		return nil
	}
	return &api.WindowSize{Rows: uint16(rows), Columns: uint16(columns)}
}

func makeRaw(s *session) (restore func()) {
	fd := int(os.Stdin.Fd())
	before, err := term.MakeRaw(fd)
	if err != nil {
		s.warn("the terminal stays in line mode: " + err.Error())
		return func() {}
	}
	return func() { _ = term.Restore(fd, before) } // It fails only on a terminal that is gone.
}

func forwardSignals(ctx context.Context, events chan<- api.Event) {
	signals := make(chan os.Signal, 8)
	for sig := range forwardedSignals {
		signal.Notify(signals, sig)
	}
	defer signal.Stop(signals)
	for {
		var event api.Event
		select {
		case sig := <-signals:
			event.Signal = forwardedSignals[sig]
		case <-ctx.Done():
			return
		}
		if event.Signal == "SIGWINCH" {
			event = api.Event{Resize: windowSize()}
		}
		select {
		case events <- event:
		default:
		}
	}
}

type capture struct {
	text strings.Builder
	cut  bool
}

func (c *capture) Write(p []byte) (int, error) {
	room := maxCaptured - c.text.Len()
	c.cut = c.cut || len(p) > room
	c.text.Write(p[:min(len(p), room)])
	return len(p), nil
}
