// Package screen keeps what a terminal shows, so that another can be made to show it.
package screen

import (
	"bytes"
	"fmt"
	"io"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/vt"

	"bulkhead/internal/terminal"
)

const (
	// historyLines is how many lines are kept above the screen.
	historyLines = 1000
	maxPending   = 4 << 20
	// Each cell takes over 100 bytes.
	maxRows, maxColumns = 500, 1000
)

// Screen is a writer that takes a program's output. It is not safe for concurrent use.
//
// Emulation is slow, so Write only collects and Flush does the work.
type Screen struct {
	emulator *vt.Emulator
	modes    terminal.Modes
	pending  []byte
	// inString and previous are the state of mendStrings.
	inString bool
	previous byte
}

// New returns a blank screen. What a terminal would answer to the program's queries goes to replies, which must not block.
func New(rows, columns int, replies io.Writer) *Screen {
	s := &Screen{emulator: vt.NewEmulator(fit(rows, columns))}
	s.emulator.SetScrollbackSize(historyLines)
	go func() { _, _ = io.Copy(replies, s.emulator) }()
	return s
}

// fit takes a terminal that does not know its size for the usual one.
func fit(rows, columns int) (width, height int) {
	if rows == 0 || columns == 0 {
		return 80, 24
	}
	return min(columns, maxColumns), min(rows, maxRows)
}

func (s *Screen) Write(output []byte) (int, error) {
	if s.pending = append(s.pending, output...); len(s.pending) > maxPending {
		defer s.Flush()
	}
	return s.modes.Write(output)
}

// Flush brings the screen up to date, and answers the queries so far.
func (s *Screen) Flush() {
	output := s.pending
	s.pending = nil
	if !s.emulator.IsAltScreen() && !s.modes.IsAlternateScreen() {
		output = lastLines(output, historyLines+s.emulator.Height()) // The rest would scroll away.
	}
	// Output that the emulator cannot take spoils the picture, and must not end the session.
	defer func() { _ = recover() }()
	_, _ = s.emulator.Write(s.mendStrings(output))
}

// mendStrings keeps the emulator from taking the byte 0x9c for the end of a title, as in the "✳" of Claude Code's, and printing the rest.
func (s *Screen) mendStrings(output []byte) []byte {
	for i, b := range output {
		switch {
		case s.previous == ansi.ESC:
			s.inString = b == ']' || b == 'P' || b == '_'
		case b == ansi.BEL:
			s.inString = false
		case b == ansi.ST && s.inString:
			output[i] = '?'
		}
		s.previous = b
	}
	return output
}

func lastLines(text []byte, count int) []byte {
	start := len(text)
	for range count {
		if start = bytes.LastIndexByte(text[:start], '\n'); start < 0 {
			return text
		}
	}
	return text[start:]
}

// Resize keeps the cursor's line in view.
func (s *Screen) Resize(rows, columns int) {
	s.Flush()
	width, height := fit(rows, columns)
	if below := s.emulator.CursorPosition().Y + 1 - height; below > 0 {
		fmt.Fprintf(s.emulator, "\x1b[%dS", below)
	}
	s.emulator.Resize(width, height)
}

// Redraw returns what makes a terminal of the same size show this screen, with its history, cursor and modes.
// What that terminal showed before scrolls away.
func (s *Screen) Redraw() string {
	s.Flush()
	before, after := s.modes.Replay()
	start, lines := "\r\x1b[J", s.history(true)
	if s.modes.IsAlternateScreen() {
		start = "\x1b[H\x1b[J"
	}
	lines = append(lines, strings.Split(s.emulator.Render(), "\n")...)
	cursor := s.emulator.CursorPosition()
	return before + start + strings.Join(lines, "\r\n") + after + fmt.Sprintf("\x1b[%d;%dH", cursor.Y+1, cursor.X+1)
}

// Text returns the history and the screen as plain lines.
func (s *Screen) Text() string {
	s.Flush()
	text := strings.Join(append(s.history(false), s.emulator.String()), "\n")
	if text = strings.TrimRight(text, " \n"); text != "" {
		text += "\n"
	}
	return text
}

func (s *Screen) history(styled bool) (lines []string) {
	if s.modes.IsAlternateScreen() {
		return nil
	}
	for _, line := range s.emulator.Scrollback().Lines() {
		if styled {
			lines = append(lines, line.Render())
		} else {
			lines = append(lines, line.String())
		}
	}
	return lines
}
