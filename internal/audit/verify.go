package audit

import (
	"context"
	"fmt"
	"strconv"
)

// maxProblems keeps the report of a wrecked log short.
const maxProblems = 20

// Report is what Verify found.
type Report struct {
	Records int
	// Head is the newest record.
	Head Head
	// Fragments counts lines that are no records, such as a crash or a full disk leaves.
	Fragments int
	Problems  []string
}

// Verify checks the log at path. Each of kept is a head from an earlier check,
// which the log must still have.
func Verify(ctx context.Context, path string, kept ...Head) (Report, error) {
	v := verifier{wanted: kept}
	if anchored, err := readHead(path); err != nil {
		v.problem("without its head, a truncation would not be detected: %v", err)
	} else {
		v.wanted = append(v.wanted, anchored)
	}
	if err := NewReader(path, Filter{}).readLines(ctx, v.check); err != nil {
		return Report{}, err
	}
	if v.first > v.expired+1 {
		v.problem("%s removed from the start", span(v.expired+1, v.first-1))
	}
	newest := v.Head.Sequence
	for _, head := range v.wanted {
		newest = max(newest, head.Sequence)
		if head.Sequence > 0 && head.Sequence < v.first {
			v.problem("the head %d is older than every record, so it proves nothing", head.Sequence)
		}
	}
	if newest > v.Head.Sequence {
		v.problem("%s cut off the end", span(v.Head.Sequence+1, newest))
	}
	return v.Report, nil
}

type verifier struct {
	Report
	wanted []Head
	// first is the oldest record there is, and expired the newest that the log removed itself.
	first, expired uint64
}

func (v *verifier) check(line []byte) error {
	record, ok := ParseRecord(line)
	if !ok {
		v.Fragments++
		return nil
	}
	switch next := v.Head.Sequence + 1; {
	case v.Records == 0:
		v.first = record.Sequence
	case record.Sequence > next:
		v.problem("%s removed", span(next, record.Sequence-1))
	case record.Sequence < next:
		v.problem("record %d comes after record %d", record.Sequence, v.Head.Sequence)
	case record.Previous != v.Head.hexHash():
		v.problem("record %d was edited, or the one after it", v.Head.Sequence)
	}
	v.Head = headOf(record.Sequence, line)
	v.Records++
	for _, head := range v.wanted {
		if head.Sequence == v.Head.Sequence && head != v.Head {
			v.problem("record %d was edited: it does not match the head", head.Sequence)
			break
		}
	}
	switch record.Operation {
	case expire:
		v.expired, _ = strconv.ParseUint(record.Target, 10, 64) // Zero excuses nothing.
	case headless:
		v.problem("the head was missing before record %d, so a truncation there would not be detected", record.Sequence)
	}
	return nil
}

func (v *verifier) problem(format string, args ...any) {
	if len(v.Problems) < maxProblems {
		v.Problems = append(v.Problems, fmt.Sprintf(format, args...))
	}
}

func span(from, to uint64) string {
	if from == to {
		return fmt.Sprintf("record %d was", from)
	}
	return fmt.Sprintf("records %d to %d were", from, to)
}
