package egress

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// scrubbedWriter takes secrets out of a reply's headers, body and trailers, without delaying a stream.
type scrubbedWriter struct {
	http.ResponseWriter
	secrets *secrets
	held    []byte
}

func (w *scrubbedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *scrubbedWriter) WriteHeader(status int) {
	w.Header().Del("Content-Length")
	w.secrets.hideIn(w.Header())
	w.ResponseWriter.WriteHeader(status)
}

func (s *secrets) hideIn(header http.Header) {
	for _, values := range header {
		for i := range values {
			values[i] = s.hide(values[i])
		}
	}
}

func (w *scrubbedWriter) Write(p []byte) (int, error) {
	var clean []byte
	clean, w.held = w.secrets.scrub(append(w.held, p...), true)
	_, err := w.ResponseWriter.Write(clean)
	return len(p), err
}

// finish flushes a reply that is complete. The held-back end of an interrupted reply is never sent, because it may be
// part of a secret.
func (w *scrubbedWriter) finish() {
	if len(w.held) > 0 {
		clean, _ := w.secrets.scrub(w.held, false)
		_, _ = w.ResponseWriter.Write(clean) // The client may have left.
	}
	w.secrets.hideIn(w.Header())
}

// readable is a transport that gets replies in which a secret can be found: complete and uncompressed.
type readable struct {
	http.RoundTripper
	secrets *secrets
}

func (t readable) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Accept-Encoding", "identity")
	r.Header.Del("Range")
	r.Header.Del("Grpc-Accept-Encoding")
	r.Header.Del("Sec-Websocket-Extensions")
	reply, err := t.RoundTripper.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	switch encoding := strings.ToLower(strings.Join(reply.Header.Values("Content-Encoding"), ",")); {
	case reply.StatusCode == http.StatusSwitchingProtocols:
		if err = t.secrets.scrubUpgrade(reply); err == nil {
			return reply, nil
		}
	case encoding == "", encoding == "identity", reply.ContentLength == 0, r.Method == http.MethodHead:
		return reply, nil
	case encoding == "gzip":
		var unpacked io.Reader
		if unpacked, err = gzip.NewReader(reply.Body); err == nil {
			reply.Header.Del("Content-Encoding")
			reply.Body = readCloser{unpacked, reply.Body}
			return reply, nil
		}
	default:
		err = fmt.Errorf("the reply is encoded as %q, in which the gateway cannot look for the credential", encoding)
	}
	reply.Body.Close()
	return nil, err
}

type readCloser struct {
	io.Reader
	io.Closer
}
