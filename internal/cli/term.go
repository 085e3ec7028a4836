package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"sync/atomic"
	"syscall"

	"golang.org/x/term"

	"bulkhead/internal/api"
	"bulkhead/internal/fault"
)

// maxCaptured bounds each stream that `-o json` holds in memory.
const maxCaptured = 16 << 20

// onTerminal lends this process's output to a call that runs a command, and if interactive is set its input and signals too.
// It also returns the session that the call was attached to, if any.
func (s *session) onTerminal(ctx context.Context, interactive bool, run func(context.Context, api.Screen, api.Attachments) (api.Exit, error)) (api.Exit, api.Attachment, error) {
	var (
		screen         api.Screen
		tty            console
		stdout, stderr capture
		attached       atomic.Pointer[api.Attachment]
	)
	events := make(chan api.Event, 16)
	detach := func() bool {
		offerEvent(events, api.Event{Detach: true})
		return attached.Load() != nil
	}
	with := s.attachments()
	with.Stdout, with.Stderr, with.Events = os.Stdout, os.Stderr, events
	if interactive {
		with.Stdin = os.Stdin
	}
	if s.format == formatJSON {
		with.Stdout, with.Stderr = &stdout, &stderr
	} else if term.IsTerminal(int(os.Stdin.Fd())) {
		screen = api.Screen{Terminal: windowSize(), Term: os.Getenv("TERM")}
	}
	if screen.Terminal != nil {
		if with.Stdout = &tty; interactive {
			with.Stdin = keyboard{os.Stdin, detach}
		}
	}

	// Until the command runs, a signal cancels the call. From then on it is the command's.
	callCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	keepCall := context.AfterFunc(ctx, cancel)
	with.Attached = func(a api.Attachment) { attached.Store(&a) }
	with.HoldStdout = true // Whoever sees the command's output may signal it.
	with.Reached = func(api.Milestone) {
		if s.progress(""); !interactive {
			return
		}
		signals := catchSignals()
		keepCall()
		own := map[os.Signal]func(){syscall.SIGHUP: cancel} // It is about this terminal, not the command's.
		a := attached.Load()
		if screen.Terminal != nil && a != nil && !a.Session.HasTerminal {
			own[syscall.SIGQUIT] = func() { detach() } // In line mode, that is the detach key.
		} else if screen.Terminal != nil {
			if err := tty.makeRaw(); err != nil {
				s.warn("the terminal stays in line mode: " + err.Error())
			}
		}
		go forwardSignals(callCtx, signals, events, own)
	}
	exit, err := run(callCtx, screen, with)
	tty.restore()
	if stdout.cut || stderr.cut {
		s.warn(fmt.Sprintf("the output was cut at %d MiB; without -o json all of it is printed", maxCaptured>>20))
	}
	exit.Stdout, exit.Stderr, s.exitCode = stdout.text.String(), stderr.text.String(), exit.Code
	a := cmp.Or(attached.Load(), new(api.Attachment))
	if id := a.Session.ID; id != "" && err != nil && fault.Explain(err, "").Code == fault.Unreachable {
		err = fault.Errorf(fault.Unreachable, "lost the daemon, and the session %s goes on without it", id).Try("Attach again", "bulkhead", "term", "attach", id)
	}
	return exit, *a, err
}

func catchSignals() chan os.Signal {
	signals := make(chan os.Signal, 8)
	for sig := range forwardedSignals {
		signal.Notify(signals, sig)
	}
	if !signal.Ignored(syscall.SIGHUP) { // As under nohup.
		signal.Notify(signals, syscall.SIGHUP)
	}
	return signals
}

// forwardSignals passes on all but those that own handles.
func forwardSignals(ctx context.Context, signals chan os.Signal, events chan<- api.Event, own map[os.Signal]func()) {
	defer signal.Stop(signals)
	for {
		select {
		case sig := <-signals:
			if name := forwardedSignals[sig]; own[sig] != nil {
				own[sig]()
			} else if name == "SIGWINCH" {
				offerEvent(events, api.Event{Resize: windowSize()})
			} else {
				offerEvent(events, api.Event{Signal: name})
			}
		case <-ctx.Done():
			return
		}
	}
}

func offerEvent(events chan<- api.Event, event api.Event) {
	select {
	case events <- event:
	default:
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
