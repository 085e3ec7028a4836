package database

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"bulkhead/forkctl/mirror/anonymize"
)

// Rows are in PostgreSQL's text format: fields between tabs, with backslash escapes, and null for NULL.
const null = `\N`

var errBadRow = errors.New("a row has the wrong number of fields")

func isNull(field []byte) bool { return string(field) == null }

func eachField(row []byte, count int, visit func(i int, field []byte) error) error {
	for i := range count {
		end := bytes.IndexByte(row, '\t')
		if isLast := i == count-1; isLast != (end < 0) {
			return errBadRow
		} else if isLast {
			return visit(i, row)
		}
		if err := visit(i, row[:end]); err != nil {
			return err
		}
		row = row[end+1:]
	}
	return nil
}

// unescape appends a field's value.
func unescape(dst, field []byte) []byte {
	for {
		i := bytes.IndexByte(field, '\\')
		if i < 0 || i == len(field)-1 {
			return append(dst, field...)
		}
		escaped := field[i+1]
		if known := strings.IndexByte("0bfnrtv", escaped); known >= 0 {
			escaped = "\x00\b\f\n\r\t\v"[known]
		}
		dst, field = append(append(dst, field[:i]...), escaped), field[i+2:]
	}
}

// escape appends a value as a field. Both engines read these escapes.
func escape(dst, value []byte) []byte {
	for {
		i := bytes.IndexAny(value, "\\\n\r\t\x00")
		if i < 0 {
			return append(dst, value...)
		}
		dst = append(append(dst, value[:i]...), '\\', `\nrt0`[strings.IndexByte("\\\n\r\t\x00", value[i])])
		value = value[i+1:]
	}
}

// A rewriter applies the replacements of a table's columns to its rows.
type rewriter struct {
	columns              []*anonymize.Column
	isIdle               bool
	row, value, replaced []byte
}

func newRewriter(t *table) *rewriter {
	r := &rewriter{columns: t.Columns, isIdle: true}
	for _, c := range t.Columns {
		r.isIdle = r.isIdle && c.Replace == nil
	}
	return r
}

// rewrite returns a row that is valid until the next call.
func (r *rewriter) rewrite(row []byte) ([]byte, error) {
	if r.isIdle {
		return row, nil
	}
	r.row = r.row[:0]
	err := eachField(row, len(r.columns), func(i int, field []byte) (err error) {
		if i > 0 {
			r.row = append(r.row, '\t')
		}
		c := r.columns[i]
		if c.Replace == nil || isNull(field) {
			r.row = append(r.row, field...)
			return nil
		}
		r.value = unescape(r.value[:0], field)
		if r.replaced, err = c.Replace(r.replaced[:0], r.value); err != nil {
			return fmt.Errorf("the column %s: %w", c.Name, err)
		}
		r.row = escape(r.row, r.replaced)
		return nil
	})
	return r.row, err
}
