// Package recording keeps the inputs that a Docker policy judged, so that another can be tried on them.
//
// Environment values, build arguments, logins and the passwords in options and URLs are left out.
// Commands and labels are kept, so the file is for its owner alone.
package recording

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"bulkhead/internal/text"
	"bulkhead/policy"
)

const version = 1

// Entry is one line of a recording.
type Entry struct {
	Version int    `json:"version"`
	Target  string `json:"target"`
	Allowed bool   `json:"allowed"`
	// Rules are those that refused. Their messages are not kept, since they can quote anything.
	Rules      []string `json:"rules,omitempty"`
	PolicyHash string   `json:"policy_hash"`
	// LeftOut holds the fields of Input that lost a value, such as input.body.Env.
	LeftOut []string        `json:"left_out,omitempty"`
	Input   json.RawMessage `json:"input"`
}

// Writer appends to a recording, and is safe for concurrent use.
type Writer struct{ file *os.File }

// Open creates the file if it is missing.
func Open(path string) (*Writer, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("open the recording: %w", err)
	}
	return &Writer{file}, nil
}

// Close closes the file.
func (w *Writer) Close() error { return w.file.Close() }

// Add writes one entry.
func (w *Writer) Add(target string, input any, decision policy.Decision) error {
	value, err := policy.Value(input)
	if err != nil {
		return err
	}
	plain, err := ast.JSON(value)
	if err != nil {
		return err
	}
	entry := Entry{Version: version, Target: withoutPasswords(target), Allowed: decision.Allowed, PolicyHash: decision.PolicyHash}
	for _, violation := range decision.Violations {
		entry.Rules = append(entry.Rules, violation.Rule)
	}
	if entry.Input, err = json.Marshal(entry.redact(ast.InputRootRef, plain)); err != nil {
		return err
	}
	entry.Rules, entry.LeftOut = distinct(entry.Rules), distinct(entry.LeftOut)
	return json.NewEncoder(w.file).Encode(entry) // It makes one write, so lines do not mix.
}

func distinct(list []string) []string {
	slices.Sort(list)
	return slices.Compact(list)
}

// read calls each with every entry, numbered from 1.
func read(r io.Reader, each func(int, Entry) error) error {
	decoder := json.NewDecoder(text.NewReader(r))
	for number := 1; ; number++ {
		var entry Entry
		err := decoder.Decode(&entry)
		switch {
		case errors.Is(err, io.EOF) && number == 1:
			return errors.New("it holds no request")
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
		case entry.Version != version || entry.Input == nil:
			err = fmt.Errorf("it is not version %d of what `bulkhead proxy --record` writes", version)
		default:
			err = each(number, entry)
		}
		if err != nil {
			return fmt.Errorf("request %d: %w", number, err)
		}
	}
}
