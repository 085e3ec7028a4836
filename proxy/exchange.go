package proxy

import (
	"fmt"
	"io"
	"net/http"
	"slices"

	"bulkhead/policy"
	"bulkhead/proxy/body"
	"bulkhead/proxy/lookup"
	"bulkhead/proxy/relay"
	"bulkhead/proxy/reply"
	"bulkhead/proxy/request"
	"bulkhead/proxy/route"
)

// exchange is one request on its way through.
type exchange struct {
	*connection
	in       *http.Request
	policy   *policy.Policy
	request  *request.Request
	subject  string
	input    *Input
	decision policy.Decision
}

// serve returns an error only while nothing has been sent to the client.
func (x *exchange) serve() error {
	json, err := x.decode()
	if err != nil {
		return err
	}
	if err := x.judge(json); err != nil {
		return err
	}
	if x.request.Route.Changes || len(x.decision.Waived) > 0 {
		if err := x.record(x.decision); err != nil {
			return fmt.Errorf("bulkhead refuses a change that it cannot write to its audit log: %w", err)
		}
	}
	if err := x.beforeChange(); err != nil {
		return err
	}
	return x.forward()
}

func (x *exchange) beforeChange() error {
	if x.config.BeforeChange == nil || !x.request.Route.Changes {
		return nil
	}
	operation := x.request.Route.Operation
	removesVolumes := operation == "VolumeDelete" || operation == "VolumePrune" || operation == "ContainerDelete" && x.request.Params.Flag("v")
	change := Change{Operation: operation, Target: x.subject, RemovesVolumes: removesVolumes}
	switch b := x.request.Body.(type) {
	case *body.ContainerExec:
		change.Command = b.Cmd
	case *body.ContainerCreate:
		if change.Command, change.Image = b.Cmd, b.Image; b.Entrypoint != nil {
			change.Command = slices.Concat(*b.Entrypoint, b.Cmd)
		}
	}
	return x.config.BeforeChange(x.ctx, change)
}

func (x *exchange) decode() (json []byte, err error) {
	if x.request, err = request.Parse(x.in); err != nil {
		return nil, err
	}
	r := x.request
	if r.Route.Transfer != route.Upload {
		if json, err = x.client.ReadBody(body.MaxSize); err != nil {
			return nil, err
		}
	}
	if r.Version == 0 && !r.Route.Negotiates() {
		if r.Version, err = x.daemonVersion(); err != nil {
			return nil, err
		}
	}
	err = r.DecodeBody(json)
	x.subject = r.Subject()
	return json, err
}

// daemonVersion is the version for a request that names none: the newest that both daemon and proxy know.
func (x *exchange) daemonVersion() (int, error) {
	if x.upstream.Version == 0 {
		response, err := x.upstream.Send(&relay.Message{Method: http.MethodHead, Target: "/_ping"})
		if err != nil {
			return 0, err
		}
		defer response.Body.Close()
		minor, err := request.ParseVersion(response.Header.Get("Api-Version"))
		if err != nil || minor < route.Oldest {
			return 0, &relay.GatewayError{Err: fmt.Errorf("its ping offers no API version from 1.%d on", route.Oldest)}
		}
		x.upstream.Version = min(minor, route.Newest)
	}
	return x.upstream.Version, nil
}

func (x *exchange) daemon() lookup.Daemon {
	return lookup.Daemon{Upstream: x.upstream, Version: x.request.Version}
}

func (x *exchange) forward() error {
	message, err := x.message()
	if err != nil {
		return err
	}
	response, err := x.upstream.Send(message)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	reply.CapVersionHeader(response.Header)
	if response.StatusCode == http.StatusSwitchingProtocols && message.Upgrade != "" {
		x.client.Tunnel(response, x.upstream)
		return nil
	}
	if message.Upgrade != "" {
		x.client.EndAfterReply() // What the client sends next was meant for a tunnel.
	}
	if err := x.amend(response); err != nil {
		return err
	}
	switch transfer := x.request.Route.Transfer; transfer {
	case route.Live, route.Upload, route.Download:
		x.client.Stream(response, x.upstream, transfer == route.Download)
	default:
		x.client.Reply(response)
	}
	return nil
}

// upgrades are always asked for, so that a 101 is the only sign that the daemon has left HTTP.
var upgrades = map[route.Transfer]string{route.Raw: "tcp", route.WebSocket: "websocket", route.H2C: "h2c"}

func (x *exchange) message() (_ *relay.Message, err error) {
	r := x.request
	m := &relay.Message{Method: r.Route.Method, Header: r.Header, Upgrade: upgrades[r.Route.Transfer]}
	if m.Target, m.JSON, err = r.Rebuild(); err != nil {
		return nil, err
	}
	if start, ok := r.Body.(*body.ExecStart); ok && start.Detach {
		m.Upgrade = ""
	}
	if r.Route.Transfer != route.Upload || x.in.ContentLength == 0 {
		return m, nil
	}
	upload := x.client.Upload()
	m.Upload = func(w io.Writer) error {
		if r.Route.Operation == "PutContainerArchive" {
			return request.RewriteArchive(w, upload)
		}
		_, err := io.Copy(w, upload)
		return err
	}
	return m, nil
}

// amend does what has to happen between the daemon's reply and the client's.
func (x *exchange) amend(response *http.Response) error {
	operation := x.request.Route.Operation
	if x.runsAfterStart() && response.StatusCode < http.StatusMultipleChoices {
		return x.config.AfterStart(x.ctx, x.input.Target.ID)
	}
	if operation == "SystemVersion" {
		return reply.Apply(response, reply.Version)
	}
	if edit := reply.Redactions[operation]; edit != nil && slices.Contains(x.decision.Redact, "env") {
		return reply.Apply(response, edit)
	}
	return nil
}

func (x *exchange) runsAfterStart() bool {
	operation := x.request.Route.Operation
	return x.config.AfterStart != nil && (operation == "ContainerStart" || operation == "ContainerRestart")
}
