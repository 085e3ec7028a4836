package terminal

import "testing"

func TestUndo(t *testing.T) {
	for output, want := range map[string]string{
		"plain text\r\n":                      "",
		"\x1b[?1049h\x1b[?25l\x1b[?1049l":     "\x1b[?25h",
		"\x1b[?1000;1006h":                    "\x1b[?1006l\x1b[?1000l",
		"\x1b[>1u\x1b[?1049h\x1b[>7u":         "\x1b[<u\x1b[?1049l\x1b[<u",
		"\x1b[>1u\x1b[>1u\x1b[<9u":            "",
		"\x1b[31mred":                         "\x1b[m",
		"\x1b[31mred\x1b[0m":                  "",
		"\x1b[2;9r\x1b=\x1b[>4;2m\x1b[5 q":    "\x1b[0 q\x1b[>4m\x1b>\x1b7\x1b[r\x1b8",
		"\x1b[?2004h\x1bc":                    "",
		"\x1b]0;a title with [?25l in it\x07": "",
	} {
		var modes Modes
		for i := range len(output) { // A sequence may be split between writes.
			_, _ = modes.Write([]byte{output[i]})
		}
		if got := modes.Undo(); got != want {
			t.Errorf("after %q: got %q, want %q", output, got, want)
		}
		var other Modes
		before, after := modes.Replay()
		_, _ = other.Write([]byte(before + after + want))
		if left := other.Undo(); left != "" {
			t.Errorf("after a replay of %q and its undoing, %q is left", output, left)
		}
	}
}
