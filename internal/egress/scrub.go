package egress

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// minEncoded is the shortest piece of base64 that is taken for a value, not for chance.
const minEncoded = 8

// secrets are the texts that must not reach the fork, longest first.
type secrets struct {
	texts []secretText
}

type secretText struct{ text, standIn []byte }

// newSecrets has each value in the forms in which servers commonly echo one.
func newSecrets(credentials []Credential) *secrets {
	s := &secrets{}
	for _, credential := range credentials {
		value := string(credential.Value)
		quoted, _ := json.Marshal(value) // A string always encodes.
		inJSON := string(quoted[1 : len(quoted)-1])
		plainJSON := strings.NewReplacer(`\u003c`, "<", `\u003e`, ">", `\u0026`, "&").Replace(inJSON)
		for _, form := range []string{
			value, inJSON, plainJSON, strings.ReplaceAll(plainJSON, "/", `\/`), url.QueryEscape(value), url.PathEscape(value), html.EscapeString(value),
		} {
			s.add(form, credential.Reference)
		}
		// Within longer base64, a value reads one of three ways.
		for skip := range min(3, len(value)) {
			whole := credential.Value[skip:][:(len(value)-skip)/3*3]
			if encoded := base64.StdEncoding.EncodeToString(whole); len(encoded) >= minEncoded {
				s.add(encoded, credential.Reference)
			}
		}
	}
	return s
}

func (s *secrets) add(text, standIn string) {
	if text != "" && !slices.ContainsFunc(s.texts, func(t secretText) bool { return string(t.text) == text }) {
		s.texts = append(s.texts, secretText{[]byte(text), []byte(standIn)})
		slices.SortStableFunc(s.texts, func(a, b secretText) int { return len(b.text) - len(a.text) })
	}
}

// scrub replaces the secrets in data. If more is to come, it holds back an end that may begin one.
func (s *secrets) scrub(data []byte, more bool) (clean, held []byte) {
	for _, secret := range s.texts {
		data = bytes.ReplaceAll(data, secret.text, secret.standIn)
	}
	cut := len(data)
	for _, secret := range s.texts {
		for i := max(0, len(data)-len(secret.text)+1); more && i < cut; i++ {
			if bytes.HasPrefix(secret.text, data[i:]) {
				cut = i
			}
		}
	}
	return data[:cut], data[cut:]
}

func (s *secrets) hide(text string) string {
	if s == nil {
		return text
	}
	clean, _ := s.scrub([]byte(text), false)
	return string(clean)
}

// scrubbedWriter takes secrets out of a reply's headers, body and trailers, without delaying a stream.
type scrubbedWriter struct {
	http.ResponseWriter
	secrets *secrets
	held    []byte
}

func (w *scrubbedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *scrubbedWriter) WriteHeader(status int) {
	w.Header().Del("Content-Length")
	w.scrubHeader()
	w.ResponseWriter.WriteHeader(status)
}

func (w *scrubbedWriter) scrubHeader() {
	for _, values := range w.Header() {
		for i := range values {
			values[i] = w.secrets.hide(values[i])
		}
	}
}

func (w *scrubbedWriter) Write(p []byte) (int, error) {
	var clean []byte
	clean, w.held = w.secrets.scrub(append(w.held, p...), true)
	_, err := w.ResponseWriter.Write(clean)
	return len(p), err
}

// finish is for a reply that came whole. What is held of one that broke off may be part of a secret.
func (w *scrubbedWriter) finish() {
	if len(w.held) > 0 {
		_, _ = w.ResponseWriter.Write(w.held) // The client may have left.
	}
	w.scrubHeader()
}

// readable gets replies in which a secret can be found: whole, and not compressed.
type readable struct{ http.RoundTripper }

func (t readable) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Accept-Encoding", "identity")
	r.Header.Del("Range")
	r.Header.Del("Grpc-Accept-Encoding")
	reply, err := t.RoundTripper.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	switch encoding := strings.ToLower(strings.Join(reply.Header.Values("Content-Encoding"), ",")); {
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
