package cli

import (
	"bytes"
	"encoding/json"
	"io"
	"os"

	"bulkhead/internal/api"
)

// printItem adds to the envelope's data, a list that is too long to hold. The other fields follow it.
func (s *session) printItem(w io.Writer, encoded []byte) {
	before := ",\n    "
	if s.items++; s.items == 1 {
		before = "{\n  \"data\": [\n    "
	}
	_, _ = io.WriteString(w, before) // The caller's Flush tells.
	_, _ = w.Write(encoded)
}

func (s *session) printEnvelope(envelope api.Envelope[any]) error {
	if s.items == 0 {
		return encodeIndented(os.Stdout, envelope)
	}
	var rest bytes.Buffer
	if err := encodeIndented(&rest, withoutData{Envelope: envelope}); err != nil {
		return err
	}
	_, err := os.Stdout.Write(bytes.Replace(rest.Bytes(), []byte("{"), []byte("\n  ],"), 1))
	return err
}

type withoutData struct {
	api.Envelope[any]
	Data any `json:"data,omitempty"`
}

func encodeIndented(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
