package egress

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/open-policy-agent/opa/v1/ast"

	"bulkhead/policy"
)

const (
	// maxBody is the largest body that policy is shown.
	maxBody = 1 << 20
	// maxBodies bounds those of one fork that are being read and judged, as one
	// takes many times its size once it is parsed.
	maxBodies = 2
)

// judgeRequest shows policy the body too, if that is wanted and a rule looks at bodies.
func (e *exchange) judgeRequest(w http.ResponseWriter, r *http.Request, in input, showBody bool) policy.Decision {
	in.Method, in.Path, in.Query, in.HasBody = r.Method, r.URL.Path, r.URL.Query(), r.ContentLength != 0
	if strings.Contains(strings.ToLower(r.URL.RawPath), "%2f") { // Servers differ on whether that is a slash.
		in.Path = r.URL.EscapedPath()
	}
	if !in.HasBody || !showBody || !e.host.Policy(e.fork.Repo).Reads("body") {
		in.bodyText = e.bodyToShow(w, r, in)
		return e.decide(r.Context(), in)
	}
	in.BodyUnread = true
	if !isJSON(r.Header) || r.ContentLength > maxBody {
		return e.decide(r.Context(), in)
	}
	if !e.bodies.take(r.Context()) {
		return refusal("body", "the client left")
	}
	defer e.bodies.release()
	start, err := peekBody(w, r)
	if err != nil {
		return refusal("body", "the body did not arrive")
	}
	if len(start) <= maxBody {
		in.Body, in.BodyUnread = parseBody(start)
	}
	return e.decide(r.Context(), in)
}

// peekBody reads up to one byte more than maxBody, and leaves the body whole for its server.
func peekBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(greetingTimeout)) // If it is closed the read fails.
	start, err := io.ReadAll(io.LimitReader(r.Body, maxBody+1))
	r.Body = readCloser{io.MultiReader(bytes.NewReader(start), r.Body), r.Body}
	return start, errors.Join(err, control.SetReadDeadline(time.Time{}))
}

// discardBody reads what is left of a short body. HTTP/2 would otherwise reset the stream
// after a refusal, and curl then reports the reset in place of the reason.
func discardBody(w http.ResponseWriter, r *http.Request) {
	if r.ProtoMajor == 2 && r.ContentLength > 0 && r.ContentLength <= maxBody {
		_, _ = peekBody(w, r) // The refusal stands.
	}
}

func isJSON(header http.Header) bool {
	kind, params, err := mime.ParseMediaType(strings.Join(header.Values("Content-Type"), ","))
	return err == nil && (kind == "application/json" || strings.HasSuffix(kind, "+json")) &&
		(params["charset"] == "" || strings.EqualFold(params["charset"], "utf-8")) && header["Content-Encoding"] == nil
}

// parseBody gives up on JSON that a server might read differently.
func parseBody(text []byte) (_ ast.Value, unread bool) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber() // No number is too large then.
	if !utf8.Valid(text) || !json.Valid(text) || repeatsKey(decoder) {
		return nil, true
	}
	value, err := ast.ValueFromReader(bytes.NewReader(text))
	return value, err != nil
}

// repeatsKey reads one value of valid JSON. Keys that differ only in case count as the same.
func repeatsKey(decoder *json.Decoder) bool {
	token, _ := decoder.Token()
	opening, nested := token.(json.Delim)
	if !nested {
		return false
	}
	seen := map[string]bool{}
	for decoder.More() {
		if opening == '{' {
			token, _ := decoder.Token()
			key := strings.ToLower(strings.ToUpper(token.(string)))
			if seen[key] {
				return true
			}
			seen[key] = true
		}
		if repeatsKey(decoder) {
			return true
		}
	}
	_, err := decoder.Token()
	return err != nil
}
