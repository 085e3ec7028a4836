package screen

import (
	"fmt"
	"io"
	"strings"
	"testing"
)

func show(rows, columns int, output string) *Screen {
	s := New(rows, columns, io.Discard)
	_, _ = s.Write([]byte(output))
	return s
}

func TestARedrawGivesTheSameScreen(t *testing.T) {
	for output, want := range map[string]string{
		"$ ":                              "$\n",
		"1\r\n2\r\n3\r\n4\r\n5\x1b[2;3Hx": "1\n2\n3\n4 x\n5\n",
		"\x1b[1;31m赤い\x1b[m é\r\n0123456789":    "赤い é\n0123456789\n",
		"\x1b]0;✳ a title\a✳":                   "✳\n",
		"shell\x1b[?1049h\x1b[?25l\x1b[2;2Htop": "\n top\n",
	} {
		first := show(3, 10, output)
		second := show(3, 10, first.Redraw())
		if first.Text() != want || second.Text() != want || second.Redraw() != first.Redraw() {
			t.Errorf("%q shows %q, and redrawn %q; want %q", output, first.Text(), second.Text(), want)
		}
	}
}

func TestAFloodKeepsItsEnd(t *testing.T) {
	s := show(5, 20, "")
	for i := range 100000 {
		fmt.Fprintf(s, "%d\r\n", i)
	}
	if lines := strings.Fields(s.Text()); len(lines) != historyLines+4 || lines[0] != "98996" || lines[len(lines)-1] != "99999" {
		t.Errorf("got %d lines, from %s to %s", len(lines), lines[0], lines[len(lines)-1])
	}
}

func TestASmallerWindowLosesNoLine(t *testing.T) {
	s := show(5, 10, "1\r\n2\r\n3\r\n4\r\n$")
	if s.Resize(2, 10); s.Text() != "1\n2\n3\n4\n$\n" || !strings.HasSuffix(s.Redraw(), "\x1b[2;2H") {
		t.Errorf("got %q", s.Redraw())
	}
}
