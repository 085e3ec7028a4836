package cli

import (
	"io"
	"os"
	"slices"
	"sync"

	"golang.org/x/term"

	"bulkhead/internal/api"
	"bulkhead/internal/terminal"
)

// detachKeys are Ctrl-\, also as the keyboard protocols of kitty and xterm send it.
var detachKeys = []string{"\x1c", "\x1b[92;5u", "\x1b[92;5:1u", "\x1b[27;5;92~"}

// console is this process's terminal while a command in a sandbox has it.
type console struct {
	mu    sync.Mutex
	modes terminal.Modes
	// cooked is the state from before makeRaw.
	cooked *term.State
}

// windowSize returns nil if the output is not a terminal.
func windowSize() *api.WindowSize {
	columns, rows, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil {
		return nil
	}
	return &api.WindowSize{Rows: uint16(rows), Columns: uint16(columns)}
}

func (c *console) makeRaw() (err error) {
	c.cooked, err = term.MakeRaw(int(os.Stdin.Fd()))
	return err
}

func (c *console) Write(output []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n, err := os.Stdout.Write(output)
	_, _ = c.modes.Write(output[:n]) // It never fails.
	return n, err
}

// restore undoes makeRaw, and the modes that the command had no chance to. It fails only on a terminal that is gone.
func (c *console) restore() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if undo := c.modes.Undo(); undo != "" { // Even an empty write to a closed socket raises SIGPIPE.
		_, _ = os.Stdout.WriteString(undo)
	}
	if c.cooked != nil {
		_ = term.Restore(int(os.Stdin.Fd()), c.cooked)
	}
}

// keyboard is the terminal's input. A detach key counts only when it is typed by itself, so pasted text passes.
type keyboard struct {
	io.Reader
	// detach reports whether there was a session to detach from.
	detach func() bool
}

func (k keyboard) Read(p []byte) (int, error) {
	n, err := k.Reader.Read(p)
	if slices.Contains(detachKeys, string(p[:n])) && k.detach() {
		return 0, err
	}
	return n, err
}
