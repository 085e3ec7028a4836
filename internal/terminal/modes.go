// Package terminal follows the modes that a program sets in a terminal.
package terminal

import (
	"fmt"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

const (
	alternateScreen = "alternate screen"
	keyboardStack   = "keyboard stack"
	// maxSettings bounds the keyboard stack, the only kind of setting that piles up.
	maxSettings = 64
)

// privateModes are the DEC private modes that are followed, with their defaults: cursor keys,
// origin, wrapping, the cursor, the keypad, mouse and focus reports, bracketed paste,
// synchronized output, and reports of the colour scheme and the size.
var privateModes = map[int]bool{
	1: false, 6: false, 7: true, 25: true, 66: false,
	9: false, 1000: false, 1002: false, 1003: false, 1004: false, 1005: false, 1006: false, 1015: false, 1016: false,
	2004: false, 2026: false, 2031: false, 2048: false,
}

// setting is one way in which the terminal differs from its default, with the sequences that make and undo it.
type setting struct{ name, set, undo string }

// Modes is a writer that takes a program's output. The zero value is a terminal in its default state.
type Modes struct {
	parser *ansi.Parser
	// settings are oldest first. Order matters, since each of the two screens has its own keyboard stack.
	settings []setting
}

func (m *Modes) Write(output []byte) (int, error) {
	if m.parser == nil {
		m.parser = ansi.NewParser()
		m.parser.SetHandler(ansi.Handler{HandleCsi: m.handleCSI, HandleEsc: m.handleEscape})
	}
	for _, b := range output {
		m.parser.Advance(b)
	}
	return len(output), nil
}

// Undo returns what puts the terminal back into its default state, and nothing if it is there.
func (m *Modes) Undo() string {
	var text strings.Builder
	for _, s := range slices.Backward(m.settings) {
		text.WriteString(s.undo)
	}
	return text.String()
}

// Replay returns what sets the same modes in another terminal, before and after its screen is drawn.
func (m *Modes) Replay() (before, after string) {
	switched := m.index(alternateScreen)
	for i, s := range m.settings {
		if i <= switched {
			before += s.set
		} else {
			after += s.set
		}
	}
	return before, after
}

// IsAlternateScreen reports whether a full-screen program has switched screens.
func (m *Modes) IsAlternateScreen() bool { return m.index(alternateScreen) >= 0 }

// index finds the newest setting of that name.
func (m *Modes) index(name string) int {
	for i, s := range slices.Backward(m.settings) {
		if s.name == name {
			return i
		}
	}
	return -1
}

func (m *Modes) remove(name string) {
	if i := m.index(name); i >= 0 {
		m.settings = slices.Delete(m.settings, i, i+1)
	}
}

func (m *Modes) change(differs bool, s setting) {
	if m.remove(s.name); differs {
		m.settings = append(m.settings, s)
	}
}

func (m *Modes) handleEscape(command ansi.Cmd) {
	switch command {
	case '=', '>':
		m.change(command == '=', setting{"keypad", "\x1b=", "\x1b>"})
	case 'c':
		m.settings = nil
	}
}

func (m *Modes) handleCSI(command ansi.Cmd, params ansi.Params) {
	first, _, _ := params.Param(0, 0)
	second, _, _ := params.Param(1, 0)
	switch strings.ReplaceAll(string([]byte{command.Prefix(), command.Intermediate(), command.Final()}), "\x00", "") {
	case "?h", "?l":
		params.ForEach(0, func(_, mode int, _ bool) { m.setPrivateMode(mode, command.Final() == 'h') })
	case "m":
		m.change(first != 0 || len(params) > 1, setting{name: "style", undo: "\x1b[m"})
	case "r": // Setting the region moves the cursor, so that is saved first.
		m.change(second > 0 || first > 1, setting{"scroll region", fmt.Sprintf("\x1b[%d;%dr", first, second), "\x1b7\x1b[r\x1b8"})
	case " q":
		m.change(first != 0, setting{"cursor shape", fmt.Sprintf("\x1b[%d q", first), "\x1b[0 q"})
	case ">m":
		if first == 4 {
			m.change(second != 0, setting{"modifyOtherKeys", fmt.Sprintf("\x1b[>4;%dm", second), "\x1b[>4m"})
		}
	case "=u": // This and the next two are kitty's keyboard protocol.
		m.change(first != 0, setting{"keyboard", fmt.Sprintf("\x1b[=%du", first), "\x1b[=0u"})
	case ">u":
		if len(m.settings) < maxSettings {
			m.settings = append(m.settings, setting{keyboardStack, fmt.Sprintf("\x1b[>%du", first), "\x1b[<u"})
		}
	case "<u":
		for range min(max(first, 1), maxSettings) {
			m.remove(keyboardStack)
		}
	}
}

func (m *Modes) setPrivateMode(mode int, on bool) {
	name := fmt.Sprint(mode)
	byDefault, followed := privateModes[mode]
	if mode == 47 || mode == 1047 || mode == 1049 {
		name, followed = alternateScreen, true
	}
	if followed {
		final := map[bool]byte{true: 'h', false: 'l'}
		m.change(on != byDefault, setting{name, fmt.Sprintf("\x1b[?%d%c", mode, final[on]), fmt.Sprintf("\x1b[?%d%c", mode, final[byDefault])})
	}
}
