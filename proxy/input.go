package proxy

import (
	"cmp"
	"time"

	"bulkhead/policy"
	"bulkhead/proxy/lookup"
	"bulkhead/proxy/refusal"
	"bulkhead/proxy/request"
	"bulkhead/proxy/route"
)

// InputVersion rises when a field of Input changes its meaning or goes away.
const InputVersion = 1

// Input is what a policy of package bulkhead.docker sees. Every field is always present.
type Input struct {
	Version    int            `json:"version"`
	Operation  string         `json:"operation"`
	Resource   route.Resource `json:"resource"`
	Changes    bool           `json:"changes"`
	APIVersion string         `json:"api_version"`
	TimeNS     int64          `json:"time_ns"`
	Caller     Caller         `json:"caller"`
	Repo       Repo           `json:"repo"`
	Tenancy    TenancyInput   `json:"tenancy"`

	Name    string          `json:"name"`
	Params  request.Params  `json:"params"`
	Body    any             `json:"body"`
	Target  lookup.Object   `json:"target"`
	Touches []lookup.Object `json:"touches"`
	Image   request.Image   `json:"image"`
	Tags    []request.Image `json:"tags"`
	Mounts  []request.Mount `json:"mounts"`
	Build   BuildInput      `json:"build"`

	AtDefault AtDefault `json:"at_default"`

	live *exchange // for AuthzInputs
}

// judge decides on the request, after the policy's own changes to it.
func (x *exchange) judge(json []byte) error {
	x.sentJSON = json
	if err := x.describe(); err != nil {
		return err
	}
	asked := x.input
	if x.request.Body != nil && x.policy.HasPatch() {
		if err := x.patch(json); err != nil {
			return err
		}
	}
	if x.decision = x.decide(asked, x.input); !x.decision.Allowed && x.narrow(x.decision.Violations) {
		x.decision = x.decide(x.input, x.input)
	}
	if x.decision.Allowed || len(x.decision.Asks) > 0 {
		if err := x.applyApprovals(); err != nil {
			return err
		}
	}
	if !x.decision.Allowed {
		return &deniedError{x.decision}
	}
	return nil
}

// patch starts again from the client's JSON, because describe has rewritten names and paths.
func (x *exchange) patch(json []byte) error {
	patch, err := x.policy.Patch(x.ctx, x.input)
	if err == nil && patch != nil {
		if err = x.request.DecodeBody(json, patch); err == nil {
			return x.describe()
		}
	}
	if err != nil {
		return &deniedError{x.refused(policy.Failure(err))}
	}
	return nil
}

// describe builds the input, and pins the request to the objects and paths that the input shows.
func (x *exchange) describe() (err error) {
	r := x.request
	input := &Input{
		Version: InputVersion, Operation: r.Route.Operation, Resource: r.Route.Resource, Changes: r.Route.Changes,
		TimeNS: cmp.Or(x.config.At, time.Now()).UnixNano(), Caller: x.caller, Repo: x.config.Repo, Name: r.Name, Body: r.Body,
		Tenancy: x.config.Tenancy.input(), live: x,
	}
	x.input = input
	if r.Version != 0 {
		input.APIVersion = request.VersionString(r.Version)
	}
	if r.Body == nil {
		input.Body = struct{}{}
	}
	if err := x.replaceSecrets(); err != nil {
		return err
	}
	if input.Image, err = r.Image(); err != nil {
		return err
	}
	if input.Tags, err = r.Tags(); err != nil {
		return err
	}
	if input.Mounts, err = r.Mounts(x.resolveBind); err != nil {
		return err
	}
	if x.scope != nil || x.needsTarget() {
		input.Target, err = lookup.Target(r, x.find)
	}
	if err == nil && x.needsTouches() {
		input.Touches, err = x.daemon().Touches(r, input.Target, input.Mounts, x.find)
	}
	input.AtDefault = x.atDefault()
	input.Params = r.Params.Complete(r.Route)
	return err
}

func (x *exchange) find(kind route.Resource, name string) (lookup.Object, error) {
	if x.scope != nil {
		return x.scope.Find(kind, name)
	}
	return x.daemon().Find(kind, name)
}

func (x *exchange) resolveBind(source string) (resolved string, err error) {
	switch tenancy := x.config.Tenancy; {
	case tenancy != nil && tenancy.isSocket(source, x.caller.Tenant):
		resolved, err = tenancy.OwnSocket(x.caller.Tenant)
		x.input.Tenancy.Grants = append(x.input.Tenancy.Grants, Grant{Path: resolved})
	case x.config.ResolveBind != nil:
		resolved, err = x.config.ResolveBind(source)
	default:
		resolved = source
	}
	if err != nil {
		return "", refusal.Forbidden("bind-source", "%v", err)
	}
	return resolved, nil
}
