package review

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Quote returns a name as it is, or in Go's quotes if it could be misread.
func Quote(name string) string {
	if quoted := strconv.Quote(name); quoted[1:len(quoted)-1] != name || strings.TrimSpace(name) != name {
		return quoted
	}
	return name
}

// Unquote undoes Quote.
func Unquote(text string) string {
	if name, err := strconv.Unquote(text); err == nil && text[0] == '"' {
		return name
	}
	return text
}

// Visible escapes the characters that would be invisible in a text, or would control the terminal that shows it.
func Visible(text string) string {
	var visible strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&visible, "<%02X>", text[0])
		case r == '\n' || r == '\t' || unicode.IsGraphic(r):
			visible.WriteRune(r)
		case r == '\r':
			visible.WriteString("<CR>")
		default:
			fmt.Fprintf(&visible, "<%U>", r)
		}
		text = text[size:]
	}
	return visible.String()
}

// Some names the first few of many paths.
func Some(paths []string) string {
	const few = 10
	var quoted []string
	for _, name := range paths[:min(len(paths), few)] {
		quoted = append(quoted, Quote(name))
	}
	if len(paths) > few {
		quoted = append(quoted, fmt.Sprintf("and %d more", len(paths)-few))
	}
	return strings.Join(quoted, ", ")
}
