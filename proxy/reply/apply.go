package reply

import (
	"io"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"
)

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
			value, err = s.edit(value)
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
