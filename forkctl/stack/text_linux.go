package stack

import (
	"slices"
	"strings"

	"bulkhead/forkctl/review"
	"bulkhead/internal/lazy"
)

const maxLineLength = 300

var colours = lazy.Regexp(`\x1b\[[0-9;]*m`)

// Line makes one short line, safe in a terminal, of what a container wrote.
func Line(text string) string {
	text = strings.TrimSpace(colours().ReplaceAllString(text, ""))
	if len(text) > maxLineLength {
		text = strings.ToValidUTF8(text[:maxLineLength], "") + "…"
	}
	return strings.ReplaceAll(review.Visible(text), "\n", " ")
}

// LastLines returns the last n lines of text that are not blank, each as a Line.
func LastLines(text string, n int) (last []string) {
	for len(last) < n && text != "" {
		cut := strings.LastIndexByte(text, '\n')
		if line := Line(text[cut+1:]); line != "" {
			last = append(last, line)
		}
		text = text[:max(cut, 0)]
	}
	slices.Reverse(last)
	return last
}
