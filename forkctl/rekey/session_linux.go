package rekey

import (
	"bufio"
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strings"

	"bulkhead/forkctl/stack"
)

const (
	maxRows = 20_000
	// A reply is lines with rowMark and fields in hex, then endMark. A client may print more around them.
	rowMark, endMark = "@row", "@end"
)

// A session is a dialogue with a program in a container.
type session struct {
	*stack.Process
	lines *bufio.Scanner
	last  string
}

// ask sends a request, if there is one, and returns the rows of the reply, each with so many fields.
func (s *session) ask(request string, fields int) (rows [][]string, _ error) {
	_, _ = io.WriteString(s, request) // If the program has ended, its output says why.
	for s.lines.Scan() {
		line := s.lines.Text()
		if strings.Contains(line, endMark) {
			return rows, nil
		}
		_, text, isRow := strings.Cut(line, rowMark+":")
		if !isRow {
			s.last = cmp.Or(line, s.last)
			continue
		}
		row, ok := parseRow(text, fields)
		if !ok || len(rows) == maxRows {
			return nil, errors.New("its reply is malformed or too long")
		}
		rows = append(rows, row)
	}
	return nil, s.failure(s.lines.Err())
}

// parseRow reads fields that each end in a colon.
func parseRow(text string, fields int) ([]string, bool) {
	parts := strings.SplitN(text, ":", fields+1)
	if len(parts) <= fields {
		return nil, false
	}
	row := make([]string, fields)
	for i := range row {
		field, err := hex.DecodeString(strings.TrimSpace(parts[i]))
		if err != nil {
			return nil, false
		}
		row[i] = string(field)
	}
	return row, true
}

// finish ends the program's input, and waits until it has ended.
func (s *session) finish() error {
	if err := s.CloseWrite(); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, s)
	return err
}

// failure explains why the program's output ended, using its last error message.
func (s *session) failure(err error) error {
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	lines := stack.LastLines(cmp.Or(strings.TrimSpace(s.Stderr()), s.last, "its client ended without a word"), 20)
	for _, line := range lines {
		if strings.Contains(line, "FATAL") || strings.Contains(line, "ERROR") {
			return fmt.Errorf("%s", line)
		}
	}
	return errors.New(strings.Join(lines[max(0, len(lines)-2):], " "))
}
