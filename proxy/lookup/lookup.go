// Package lookup asks the daemon about the objects that a request names.
package lookup

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"bulkhead/proxy/body"
	"bulkhead/proxy/relay"
	"bulkhead/proxy/request"
	"bulkhead/proxy/route"
)

// Daemon makes the proxy's own calls, at the client's API version.
type Daemon struct {
	Upstream *relay.Upstream
	Version  int
	// Pause, if set, is called before each wait for the daemon, and what it returns afterwards.
	Pause func() (resume func())
}

// CallLimit is how long the daemon may take over one of these calls.
const CallLimit = 2 * time.Minute

// Error is a failure that reaches the client in the daemon's own form.
type Error struct {
	Status  int    `json:"-"`
	Message string `json:"message"`
	// Foreign marks a 404 for an object that exists, and is not the caller's.
	Foreign bool `json:"-"`
}

func (e *Error) Error() string { return e.Message }

// NotFound returns the daemon's own message for a missing object, because clients match on its text.
func NotFound(kind route.Resource, name string) *Error {
	format := map[route.Resource]string{
		route.Container: "No such container: %s",
		route.Exec:      "No such exec instance: %s",
		route.Image:     "No such image: %s",
		route.Volume:    "get %s: no such volume",
		route.Network:   "network %s not found",
	}[kind]
	return &Error{Status: http.StatusNotFound, Message: fmt.Sprintf(format, name)}
}

// IsMissing reports whether err says that an object really does not exist.
func IsMissing(err error) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && failure.Status == http.StatusNotFound && !failure.Foreign
}

// IsNotFound reports whether err says that an object is missing or foreign.
func IsNotFound(err error) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && failure.Status == http.StatusNotFound
}

// Get decodes the reply to a GET into out.
func (d Daemon) Get(path string, query url.Values, out any) error {
	return d.Call(&relay.Message{Method: http.MethodGet, Target: request.Target(d.Version, path, query)}, out)
}

// Post sends in as JSON and decodes the reply into out.
func (d Daemon) Post(path string, in, out any) error {
	data, err := body.Encode(in)
	if err != nil {
		return err
	}
	return d.Call(&relay.Message{Method: http.MethodPost, Target: request.Target(d.Version, path, nil), JSON: data}, out)
}

var texts = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// Call returns an *Error if the daemon answers with one.
func (d Daemon) Call(m *relay.Message, out any) error {
	if d.Pause != nil {
		defer d.Pause()()
	}
	m.Limit = cmp.Or(m.Limit, CallLimit)
	response, err := d.Upstream.Send(m)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text := texts.Get().(*bytes.Buffer)
	defer texts.Put(text)
	text.Reset()
	if _, err := text.ReadFrom(response.Body); err != nil {
		return &relay.GatewayError{Err: err}
	}
	data := text.Bytes()
	if response.StatusCode >= http.StatusMultipleChoices {
		failure := &Error{Status: response.StatusCode, Message: response.Status}
		_ = json.Unmarshal(data, failure) // Without a message, the status stands.
		return failure
	}
	if out == nil {
		return nil
	}
	return json.Unmarshal(data, out, jsontext.AllowDuplicateNames(true)) // The daemon writes none, and looking for them is slow.
}

// Object is a container, image, volume or network.
type Object struct {
	Kind   route.Resource    `json:"kind"`
	ID     string            `json:"id"` // a volume's is its name
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels"`

	Details Details `json:"-"`
}

// Details is what the proxy needs of the reply to any inspect.
type Details struct {
	ID                    string `json:"Id"`
	Name, ContainerID     string
	Driver                string
	Labels, Options       map[string]string
	RepoTags, RepoDigests []string
	Mounts                []struct{ Type, Name, Destination string }
	HostConfig            struct{ NetworkMode, PidMode, IpcMode string }
	IPAM                  struct{ Config []struct{ Gateway string } }
	Config                struct {
		Labels                map[string]string
		Volumes, ExposedPorts map[string]struct{}
		OnBuild               []string
	}
}

var inspectPaths = map[route.Resource]string{
	route.Container: "/containers/%s/json",
	route.Exec:      "/exec/%s/json",
	route.Image:     "/images/%s/json",
	route.Volume:    "/volumes/%s",
	route.Network:   "/networks/%s",
}

// Find resolves a name as the daemon does. An exec resolves to its container.
func (d Daemon) Find(kind route.Resource, name string) (Object, error) {
	lookedUp := name
	if kind == route.Container {
		lookedUp = strings.TrimPrefix(name, "/")
	}
	// A name from a body or a query must not steer the lookup to another route.
	target := fmt.Sprintf(inspectPaths[kind], lookedUp)
	if path.Clean(target) != target || kind != route.Image && strings.Contains(lookedUp, "/") {
		return Object{}, NotFound(kind, name)
	}
	var details Details
	if err := d.Get(target, nil, &details); IsNotFound(err) {
		return Object{}, NotFound(kind, name)
	} else if err != nil {
		return Object{}, err
	}
	if kind == route.Exec {
		return d.Find(route.Container, details.ContainerID)
	}
	return details.Object(kind), nil
}

// Object gives an inspect's or a list's entry its common form.
func (d Details) Object(kind route.Resource) Object {
	object := Object{Kind: kind, ID: cmp.Or(d.ID, d.Name), Name: strings.TrimPrefix(d.Name, "/"), Labels: d.Labels, Details: d}
	if d.Labels == nil {
		object.Labels = d.Config.Labels
	}
	if len(d.RepoTags) > 0 {
		object.Name = d.RepoTags[0]
	}
	return object
}

// Target looks up the object that a request acts on, and rewrites the request to name it by id, because a name could be
// reassigned before the daemon reads it. It returns the zero Object if there is no target.
func Target(r *request.Request, find func(route.Resource, string) (Object, error)) (Object, error) {
	kind := r.Route.Resource
	switch {
	case r.Route.Operation == "ImageCommit":
		container, err := find(route.Container, r.Params.Text("container"))
		r.Params["container"] = container.ID
		return container, err
	case !r.Route.Named() || inspectPaths[kind] == "":
		return Object{}, nil
	case r.Route.Operation == "ImagePush":
		image, err := r.Image()
		if err != nil {
			return Object{}, err
		}
		return find(kind, image.Reference)
	}
	name, alias, isLink := r.Name, "", false
	if r.Params.Flag("link") {
		name, alias, isLink = strings.Cut(r.Name, "/")
	}
	object, err := find(kind, name)
	switch {
	case err != nil:
	case isLink:
		r.Name = object.Name + "/" + alias
	case kind == route.Container, kind == route.Network:
		r.Name = object.ID
	}
	return object, err
}
