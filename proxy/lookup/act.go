package lookup

import (
	"net/http"
	"net/url"

	"bulkhead/proxy/relay"
	"bulkhead/proxy/request"
)

// Act is Post for a route that takes no body.
func (d Daemon) Act(path string, query url.Values, out any) error {
	return d.Call(&relay.Message{Method: http.MethodPost, Target: request.Target(d.Version, path, query)}, out)
}
