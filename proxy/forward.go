package proxy

import (
	"io"
	"net/http"
	"slices"

	"bulkhead/proxy/body"
	"bulkhead/proxy/relay"
	"bulkhead/proxy/reply"
	"bulkhead/proxy/request"
	"bulkhead/proxy/route"
)

func (x *exchange) forward() error {
	if err := x.confineBuild(); err != nil {
		return err
	}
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
		if x.judgesBuildKit() {
			x.serveBuildKit(response)
		} else {
			x.client.Tunnel(response, x.upstream)
		}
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
	m.Live, m.Last = r.Route.Transfer != route.Plain, r.Route.Transfer == route.Download
	if start, ok := r.Body.(*body.ExecStart); ok && start.Detach {
		m.Upgrade = ""
	}
	if r.Route.Transfer == route.Upload && x.in.ContentLength != 0 {
		copyUpload, upload := x.uploadCopier(), x.client.Upload()
		m.Upload = func(w io.Writer) error { return copyUpload(w, upload) }
	}
	m.Target, m.JSON, err = r.Rebuild()
	return m, err
}

func (x *exchange) uploadCopier() func(io.Writer, io.Reader) error {
	if x.request.Route.Operation == "PutContainerArchive" {
		if slices.ContainsFunc(x.config.Repo.Grants, func(g Grant) bool { return !g.ReadOnly }) {
			return request.RewriteArchiveWithoutSetID
		}
		return request.RewriteArchive
	}
	if rewrite := x.classicContext(); rewrite != nil {
		return rewrite
	}
	return func(w io.Writer, upload io.Reader) error {
		_, err := io.Copy(w, upload)
		return err
	}
}

// amend runs the steps that come between the daemon's reply and the reply to the client.
func (x *exchange) amend(response *http.Response) error {
	operation := x.request.Route.Operation
	if x.onReply != nil {
		x.onReply(response.StatusCode < http.StatusMultipleChoices)
	}
	if err := approved.remember(x, response); err != nil {
		return err
	}
	if x.scope != nil {
		if err := x.scope.Amend(response); err != nil {
			return err
		}
	}
	if x.runsAfterStart() && response.StatusCode < http.StatusMultipleChoices {
		return x.config.AfterStart(x.ctx, x.input.Target.ID)
	}
	if x.config.Repo.Name != "" && x.request.Route.Transfer == route.Upload {
		reply.ExplainIDLimit(response)
	}
	if len(x.warnings) > 0 {
		return reply.Apply(response, reply.Warn(x.warnings))
	}
	if operation == "SystemVersion" {
		return reply.Apply(response, reply.Version)
	}
	return reply.Redact(response, operation, x.decision.Redact)
}

func (x *exchange) runsAfterStart() bool {
	operation := x.request.Route.Operation
	return x.config.AfterStart != nil && (operation == "ContainerStart" || operation == "ContainerRestart")
}
