// Package request decodes a client's HTTP request into the value that is judged, and rebuilds
// the daemon's request from that value. None of the client's bytes that a policy reads are forwarded.
package request

import (
	"fmt"
	"net/http"
	"net/url"
	"path"
	"reflect"
	"strconv"
	"strings"
	"unicode"

	"bulkhead/proxy/body"
	"bulkhead/proxy/refusal"
	"bulkhead/proxy/route"
)

// Request is a decoded call.
type Request struct {
	Route   *route.Route
	Version int    // the minor API version, or 0 if the client gave none
	Name    string // the object in the path
	Params  Params
	Header  http.Header // only what the route forwards
	Body    any         // a pointer to the route's body type, or nil

	isForm bool
}

// versionPrefix returns the start of a path that is like /v1.41/, or "".
func versionPrefix(path string) string {
	if digits, ok := strings.CutPrefix(path, "/v"); ok {
		if rest := strings.TrimLeft(digits, "0123456789."); rest != digits && strings.HasPrefix(rest, "/") {
			return path[:len(path)-len(rest)+1]
		}
	}
	return ""
}

// Parse decodes a request's head. With an error, the result still holds the route if it is known.
func Parse(in *http.Request) (*Request, error) {
	r := &Request{}
	if !strings.HasPrefix(in.RequestURI, "/") {
		return r, refusal.Malformed("the request's target must be a path")
	}
	rest := in.URL.Path
	if prefix := versionPrefix(rest); prefix != "" {
		var err error
		if r.Version, err = ParseVersion(prefix[2 : len(prefix)-1]); err != nil {
			return r, err
		}
		if err := checkVersion(r.Version); err != nil {
			return r, err
		}
		rest = rest[len(prefix)-1:]
	}
	if rest == "/networks/" { // The daemon has this route twice.
		rest = "/networks"
	}
	if path.Clean(rest) != rest || strings.ContainsFunc(rest, unicode.IsControl) {
		return r, refusal.Malformed("the path %.200q has an empty, . or .. part, or a control character", rest)
	}
	if r.Route, r.Name = route.Match(in.Method, rest); r.Route == nil {
		return r, refusal.Forbidden("unknown-route", "%.20s %.200q is not supported by the proxy", in.Method, rest)
	}
	if in.ContentLength != 0 && r.Route.Body == nil {
		r.isForm = strings.Contains(strings.ToLower(in.Header.Get("Content-Type")), "x-www-form-urlencoded")
	}
	r.Header = http.Header{}
	for _, name := range append([]string{"User-Agent"}, r.Route.Headers...) {
		if values := in.Header[name]; values != nil {
			r.Header[name] = values
		}
	}
	var err error
	r.Params, err = parseParams(r.Route, in.URL.RawQuery)
	return r, err
}

// ParseVersion returns N of "1.N". The daemon reads other spellings too, which the proxy refuses.
func ParseVersion(version string) (int, error) {
	minor, err := strconv.Atoi(strings.TrimPrefix(version, "1."))
	if err != nil || VersionString(minor) != version {
		return 0, refusal.Malformed("%.20q is not an API version of the form 1.N", version)
	}
	return minor, nil
}

// VersionString is the reverse of ParseVersion.
func VersionString(minor int) string { return "1." + strconv.Itoa(minor) }

// checkVersion uses the daemon's words, which some clients look for.
func checkVersion(minor int) error {
	switch {
	case minor < route.Oldest:
		return refusal.Malformed("client version 1.%d is too old. Minimum supported API version is 1.%d", minor, route.Oldest).
			WithHint("upgrade the client, or set DOCKER_API_VERSION=1.41")
	case minor > route.Newest:
		return refusal.Malformed("client version 1.%d is too new. Maximum supported API version is 1.%d", minor, route.Newest)
	}
	return nil
}

// DecodeBody sets Body from the client's JSON, with a policy's patches merged over it. Version must be set.
func (r *Request) DecodeBody(data []byte, patches ...[]byte) error {
	if r.Route.Body == nil {
		// Some clients repeat the query here. The daemon ignores that, unless it is a form or is sent to start.
		text := strings.TrimSpace(string(data))
		if text != "" && text != "{}" && text != "null" && (r.isForm || r.Route.Operation == "ContainerStart") {
			return refusal.Malformed("%s takes no body", r.Route.Operation).WithHint("put its parameters in the query")
		}
		return nil
	}
	r.Body = reflect.New(r.Route.Body).Interface()
	if err := body.Decode(data, r.Body, r.Version); err != nil {
		return err
	}
	for _, patch := range patches {
		if err := body.Patch(patch, r.Body, r.Version); err != nil {
			return err
		}
	}
	return nil
}

// Rebuild returns the target and the JSON body of the daemon's request.
func (r *Request) Rebuild() (target string, json []byte, err error) {
	query, err := r.Params.encode()
	if err != nil {
		return "", nil, fmt.Errorf("encode the query: %w", err)
	}
	if r.Body != nil {
		if json, err = body.Encode(r.Body); err != nil {
			return "", nil, fmt.Errorf("encode the body: %w", err)
		}
	}
	return Target(r.Version, r.Route.Path(r.Name), query), json, nil
}

// Target returns a request's target, with no version if minor is 0.
func Target(minor int, path string, query url.Values) string {
	if minor != 0 {
		path = "/v" + VersionString(minor) + path
	}
	return (&url.URL{Path: path, RawQuery: query.Encode()}).RequestURI()
}

// Subject names what the request is about, for the audit log.
func (r *Request) Subject() string {
	name := r.Name
	switch b := r.Body.(type) {
	case *body.VolumeCreate:
		name = b.Name
	case *body.NetworkCreate:
		name = b.Name
	}
	for _, param := range []string{"name", "container"} {
		if name == "" {
			name = r.Params.Text(param)
		}
	}
	if name == "" {
		if image, err := r.Image(); err == nil {
			name = image.Reference
		}
	}
	if name == "" && r.Route.Resource == route.Build {
		name = strings.Join(r.Params.List("t"), " ")
	}
	if len(name) > 512 {
		return fmt.Sprintf("%.512s", name)
	}
	return name
}
