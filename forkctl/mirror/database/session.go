package database

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"bulkhead/forkctl/mirror/shell"
)

const (
	bufferSize = 256 << 10
	// maxRowSize bounds memory, of which a copy needs a few times its longest row.
	maxRowSize = 512 << 20
)

var errCutShort = errors.New("the connection ended too early")

// endLines cannot be rows: PostgreSQL would double the backslash, and each row that MySQL is asked for has a tab.
var endLines = map[Engine]string{Postgres: `\.`, MySQL: "end"}

// A session is a running client that takes SQL on its input, and prints tab-separated rows.
type session struct {
	*bufio.Writer
	engine Engine
	input  *io.PipeWriter
	output io.ReadCloser
	lines  *bufio.Scanner
}

func (s Server) open(ctx context.Context, script string, args ...string) *session {
	stdin, input := io.Pipe()
	output := shell.Stream(ctx, s.Shell, s.command(script, stdin, args...))
	lines := bufio.NewScanner(output)
	lines.Buffer(make([]byte, bufferSize), maxRowSize)
	lines.Split(func(data []byte, _ bool) (int, []byte, error) { // A line that is cut short is none, and a carriage return is data.
		if i := bytes.IndexByte(data, '\n'); i >= 0 {
			return i + 1, data[:i], nil
		}
		return 0, nil, nil
	})
	return &session{bufio.NewWriterSize(input, bufferSize), s.Engine, input, output, lines}
}

// each runs SQL after whatever has been written, and visits the lines that it prints.
func (s *session) each(sql string, visit func(line []byte) error) error {
	end := endLines[s.engine]
	fmt.Fprintf(s, "%s;\nSELECT '%s';\n", sql, end)
	flushErr := s.Flush()
	for s.lines.Scan() {
		if string(s.lines.Bytes()) == end {
			return nil
		}
		if err := visit(s.lines.Bytes()); err != nil {
			return err
		}
	}
	if errors.Is(s.lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("a row is over the limit of %d MiB", maxRowSize>>20)
	}
	return cmp.Or(s.lines.Err(), flushErr, errCutShort)
}

func (s *session) exec(sql string) error { return s.each(sql, func([]byte) error { return nil }) }

// query returns rows of so many fields, none of which may be NULL.
func (s *session) query(fields int, sql string) (rows [][]string, _ error) {
	if s.engine == Postgres {
		sql = "COPY (" + sql + ") TO STDOUT"
	}
	err := s.each(sql, func(line []byte) error {
		row := make([]string, fields)
		rows = append(rows, row)
		return eachField(line, fields, func(i int, field []byte) error { row[i] = string(unescape(nil, field)); return nil })
	})
	return rows, err
}

// close ends the client, and with it any transaction.
func (s *session) close() {
	s.input.Close()
	s.output.Close()
}
