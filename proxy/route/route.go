// Package route is the table of the Engine API's operations. It drives routing, decoding,
// the policy's input and its schema, and the reference page. What it does not list is refused.
package route

import (
	"net/http"
	"reflect"
	"strings"
)

// The API versions that the table models are 1.Oldest to 1.Newest.
const (
	Oldest = 24
	Newest = 57
)

// Resource is the kind of thing that an operation is about.
type Resource string

// The resources. Swarm stands for nodes, services, tasks, secrets, configs and cluster volumes too.
const (
	System    Resource = "system"
	Container Resource = "container"
	Exec      Resource = "exec"
	Image     Resource = "image"
	Registry  Resource = "registry"
	Build     Resource = "build"
	Volume    Resource = "volume"
	Network   Resource = "network"
	Plugin    Resource = "plugin"
	Swarm     Resource = "swarm"
)

// Transfer is how an operation's bytes travel.
type Transfer string

// The transfers.
const (
	Plain     Transfer = "plain"
	Live      Transfer = "live"      // the reply trickles, and may stay quiet for ever
	Download  Transfer = "download"  // the reply is of any size
	Upload    Transfer = "upload"    // the request is a tar of any size, and the reply trickles meanwhile
	Raw       Transfer = "raw"       // the connection becomes a process's standard streams
	WebSocket Transfer = "websocket" // the connection becomes a WebSocket
	H2C       Transfer = "h2c"       // the connection becomes BuildKit's HTTP/2
)

// Route is one operation.
type Route struct {
	Operation string // the Engine API's operationId
	Method    string
	Pattern   string // the path, with {} where it names an object
	Resource  Resource
	Transfer  Transfer
	Changes   bool // whether it may change something, or lets the caller do so
	Params    []Param
	Refused   []string     // parameters that the daemon acts on and the proxy cannot judge
	Headers   []string     // the request headers that are forwarded
	Body      reflect.Type // nil without a JSON body

	prefix, suffix string
	named          bool
}

// Path returns the route's path for an object.
func (r *Route) Path(name string) string { return r.prefix + name + r.suffix }

// Named reports whether the path names an object.
func (r *Route) Named() bool { return r.named }

// Negotiates reports whether clients use the route to agree on a version.
func (r *Route) Negotiates() bool { return r.Pattern == "/_ping" || r.Pattern == "/version" }

type key struct{ method, path string }

var fixed, named = index()

func index() (map[key]*Route, map[key][]*Route) {
	fixed, named := map[key]*Route{}, map[key][]*Route{}
	for _, r := range Table {
		if r.named {
			named[key{r.Method, r.prefix}] = append(named[key{r.Method, r.prefix}], r)
		} else {
			fixed[key{r.Method, r.Pattern}] = r
		}
	}
	return fixed, named
}

// Match finds the route of a clean, decoded path without its version, and the name in it.
func Match(method, path string) (_ *Route, name string) {
	if r := fixed[key{method, path}]; r != nil {
		return r, ""
	}
	collection, rest, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	for _, r := range named[key{method, "/" + collection + "/"}] {
		if name, ok := strings.CutSuffix(rest, r.suffix); ok && name != "" && strings.Count(name, "/") <= r.slashes() {
			return r, name
		}
	}
	return nil, ""
}

// slashes is how many slashes a name may contain. The daemon's router accepts any number, and might pick another route.
func (r *Route) slashes() int {
	switch {
	case r.Resource == Image, r.Resource == Registry, r.Resource == Plugin:
		return 255
	case r.Operation == "ContainerDelete":
		return 1 // A link is named parent/alias.
	}
	return 0
}

// op starts a table entry. GET and HEAD change nothing, unless the entry says so.
func op(resource Resource, operation, methodAndPattern, params string) *Route {
	r := &Route{Operation: operation, Resource: resource, Transfer: Plain, Params: parseParams(params)}
	r.Method, r.Pattern, _ = strings.Cut(methodAndPattern, " ")
	r.prefix, r.suffix, r.named = strings.Cut(r.Pattern, "{}")
	r.Changes = r.Method != http.MethodGet && r.Method != http.MethodHead
	return r
}

func (r *Route) as(transfer Transfer) *Route    { r.Transfer = transfer; return r }
func (r *Route) changes(changes bool) *Route    { r.Changes = changes; return r }
func (r *Route) headers(names ...string) *Route { r.Headers = names; return r }
func (r *Route) refuses(names ...string) *Route { r.Refused = names; return r }
func (r *Route) takes(body any) *Route          { r.Body = reflect.TypeOf(body); return r }
