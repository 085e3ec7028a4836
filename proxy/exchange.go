package proxy

import (
	"fmt"
	"net/http"
	"slices"

	"bulkhead/policy"
	"bulkhead/proxy/body"
	"bulkhead/proxy/lookup"
	"bulkhead/proxy/refusal"
	"bulkhead/proxy/relay"
	"bulkhead/proxy/request"
	"bulkhead/proxy/route"
	"bulkhead/proxy/tenant"
)

// exchange is the state of one request and its reply.
type exchange struct {
	*connection
	in       *http.Request
	policy   *policy.Policy
	request  *request.Request
	sentJSON []byte
	subject  string
	scope    *tenant.Scope // nil without tenancy
	input    *Input
	decision policy.Decision
	warnings []string // for the reply to a create
	onReply  func(succeeded bool)
	judging  judgingSlot
}

// serve returns an error only while nothing has been sent to the client.
func (x *exchange) serve() error {
	defer x.judging.release()
	json, err := x.decode()
	if err != nil {
		return err
	}
	if err := x.enterScope(); err != nil {
		return err
	}
	if x.scope != nil {
		defer x.scope.Release()
	}
	if err := x.judge(json); err != nil {
		return err
	}
	x.judging.release()
	if x.scope != nil {
		if err := x.scope.Confine(x.input.Target); err != nil {
			return err
		}
	}
	if x.request.Route.Changes || x.decision.Notable() {
		if err := x.record(x.decision); err != nil {
			return fmt.Errorf("bulkhead refuses a change that it cannot write to its audit log: %w", err)
		}
	}
	if err := x.beforeChange(); err != nil {
		return err
	}
	if x.scope != nil {
		if answer := x.scope.Answer(); answer != nil {
			x.client.ReplyJSON(http.StatusOK, answer)
			return nil
		}
		if err := x.scope.Provide(); err != nil {
			return err
		}
	}
	defer x.followPolicy()()
	return x.forward()
}

func (x *exchange) beforeChange() error {
	if x.config.BeforeChange == nil || !x.request.Route.Changes {
		return nil
	}
	operation := x.request.Route.Operation
	removesVolumes := operation == "VolumeDelete" || operation == "VolumePrune" || operation == "ContainerDelete" && x.request.Params.Flag("v")
	change := Change{Operation: operation, Target: x.subject, RemovesVolumes: removesVolumes}
	change.OnReply = func(run func(bool)) { x.onReply = run }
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
	// Plain TCP has no identity, so any web page that is open on the host could use it.
	if x.caller.Via == "tcp" && (x.in.Header["Origin"] != nil || x.in.Header["Sec-Fetch-Site"] != nil) {
		return nil, refusal.Forbidden("browser", "a web page may not use a plain TCP listener").WithHint("use client certificates")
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
	if len(json) > relay.LargeRequest {
		x.judging.take(x.config.Repo)
	}
	err = r.DecodeBody(json)
	x.subject = r.Subject()
	return json, err
}

// daemonVersion is the version for a request that names none: the newest that both daemon and proxy know.
func (x *exchange) daemonVersion() (int, error) {
	if x.upstream.Version == 0 {
		response, err := x.upstream.Send(&relay.Message{Method: http.MethodHead, Target: "/_ping", Limit: lookup.CallLimit})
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
	return lookup.Daemon{Upstream: x.upstream, Version: x.request.Version, Pause: x.judging.pause}
}
