package isolate

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"bulkhead/isolate/session"
	"bulkhead/isolate/thread"
)

// WindowSize is a terminal's size in characters.
type WindowSize = session.Size

// Streams are the outer ends of a sandbox's standard streams. The caller's own
// terminal never goes in: whoever holds a terminal can type into it. With a
// terminal, Stdin and Stdout are one file and Stderr is nil.
type Streams struct {
	Stdin, Stdout, Stderr *os.File
}

// open makes the streams and returns their inner ends, owned by owner so that
// /dev/stdout can be opened again. It runs in the sandbox's tree.
func (s *Streams) open(terminal *WindowSize, owner int) (inner []*os.File, err error) {
	if terminal != nil {
		inner, err = s.openTerminal(*terminal)
	} else {
		inner, err = s.openPipes()
	}
	if err != nil {
		return inner, fmt.Errorf("open the sandbox's streams: %w", err)
	}
	for _, file := range inner {
		err = errors.Join(err, file.Chown(owner, owner))
	}
	return inner, err
}

func (s *Streams) openPipes() ([]*os.File, error) {
	inner := make([]*os.File, 3)
	var errs [3]error
	inner[0], s.Stdin, errs[0] = os.Pipe()
	s.Stdout, inner[1], errs[1] = os.Pipe()
	s.Stderr, inner[2], errs[2] = os.Pipe()
	return inner, errors.Join(errs[:]...)
}

func (s *Streams) openTerminal(size WindowSize) ([]*os.File, error) {
	outer, err := os.OpenFile("dev/pts/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	s.Stdin, s.Stdout = outer, outer
	unlock := func(fd int) error { return unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0) }
	if err := errors.Join(thread.WithFD(outer, unlock), s.Resize(size)); err != nil {
		return nil, err
	}
	// The sandbox's devpts is new, so this is its first terminal.
	inner, err := os.OpenFile("dev/pts/0", os.O_RDWR|unix.O_NOCTTY, 0)
	return []*os.File{inner, inner, inner}, err
}

// Resize changes the size of the terminal.
func (s *Streams) Resize(size WindowSize) error {
	return thread.WithFD(s.Stdin, func(fd int) error {
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Columns})
	})
}
