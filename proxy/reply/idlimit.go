package reply

import (
	"bufio"
	"bytes"
	"io"
	"net/http"

	"bulkhead/internal/lazy"
)

// In a user namespace, giving a file an id that is not mapped fails with EINVAL.
var failedChown = lazy.Regexp(`(l?chown [^\n]*?: invalid argument)`)

const idLimitRemedy = "$1 (a repo has the user and group ids 0 to 65535: give the file a lower owner, as with chown in its Dockerfile or tar --owner=0 --group=0)"

// ExplainIDLimit adds the cause and a remedy to a repo's daemon's error about a file's owner, in a reply or its progress messages.
func ExplainIDLimit(response *http.Response) {
	if response.StatusCode != http.StatusOK || response.ContentLength != 0 {
		response.Body, response.ContentLength = io.NopCloser(&explained{lines: bufio.NewReader(response.Body)}), -1
	}
}

type explained struct {
	lines   *bufio.Reader
	pending []byte
	err     error
}

func (e *explained) Read(p []byte) (int, error) {
	if len(e.pending) == 0 && e.err == nil {
		if e.pending, e.err = e.lines.ReadSlice('\n'); e.err == bufio.ErrBufferFull { //nolint:errorlint // ReadSlice does not wrap it.
			e.err = nil
		}
		if bytes.HasPrefix(e.pending, []byte(`{"errorDetail"`)) || bytes.HasPrefix(e.pending, []byte(`{"message"`)) {
			e.pending = failedChown().ReplaceAll(e.pending, []byte(idLimitRemedy))
		}
	}
	n := copy(p, e.pending)
	if e.pending = e.pending[n:]; len(e.pending) > 0 {
		return n, nil
	}
	return n, e.err
}
