package reply

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// maxSize bounds a reply that has to be held in memory to be edited.
const maxSize = 256 << 20

// scratch is the memory for editing one reply.
type scratch struct{ in, out bytes.Buffer }

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// Apply edits the body of a successful reply.
func Apply(response *http.Response, edit Edit) error {
	if response.StatusCode >= http.StatusMultipleChoices {
		return nil
	}
	s := scratches.Get().(*scratch)
	s.in.Reset()
	s.out.Reset()
	size, err := s.in.ReadFrom(io.LimitReader(response.Body, maxSize))
	if size == maxSize {
		err = fmt.Errorf("it is over the limit of %d MiB", maxSize>>20)
	}
	var edited []byte
	if err == nil {
		s.out.Grow(s.in.Len() + 1)
		edited, err = run(edit, bytes.TrimSpace(s.in.Bytes()), s.out.AvailableBuffer())
	}
	if err != nil {
		return fmt.Errorf("read the daemon's reply: %w", err)
	}
	s.out.Write(edited)
	s.out.WriteByte('\n')
	response.Body, response.ContentLength = io.NopCloser(&editedBody{s}), int64(s.out.Len())
	return nil
}

// editedBody gives its memory back at its end.
type editedBody struct{ *scratch }

func (b *editedBody) Read(p []byte) (int, error) {
	if b.scratch == nil {
		return 0, io.EOF
	}
	n, err := b.out.Read(p)
	if err != nil {
		scratches.Put(b.scratch)
		b.scratch = nil
	}
	return n, err
}

// ApplyToStream edits each value of a successful reply that is a stream of JSON values, as it arrives.
func ApplyToStream(response *http.Response, edit Edit) {
	if response.StatusCode == http.StatusOK {
		response.Body = io.NopCloser(&editedStream{values: jsontext.NewDecoder(response.Body), edit: edit})
		response.ContentLength = -1
	}
}

type editedStream struct {
	values  *jsontext.Decoder
	edit    Edit
	pending []byte
}

func (s *editedStream) Read(p []byte) (int, error) {
	for len(s.pending) == 0 {
		value, err := s.values.ReadValue()
		if err == nil {
			value, err = Run(s.edit, value)
		}
		if err != nil {
			return 0, err
		}
		if value != nil {
			s.pending = append(value.Clone(), '\n')
		}
	}
	n := copy(p, s.pending)
	s.pending = s.pending[n:]
	return n, nil
}
