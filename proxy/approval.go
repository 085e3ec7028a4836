package proxy

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"

	"bulkhead/policy"
	"bulkhead/proxy/body"
	"bulkhead/proxy/reply"
	"bulkhead/proxy/route"
)

// approve lifts the asks that a person has granted, and files a request for the rest.
func (x *exchange) approve(decision policy.Decision, target string, detail any) policy.Decision {
	if x.config.Approve == nil {
		decision.Remedies = []string{"nobody can approve it here; the operator can start the proxy with --approvals DIR"}
		return decision
	}
	text, err := json.Marshal(detail)
	if err != nil {
		return x.refused(policy.Failure(err))
	}
	return x.config.Approve(Record{Caller: x.caller, Repo: x.config.Repo, Operation: x.operation(), Target: target, Decision: decision}, text)
}

// askedCall is what an approver is shown of a request, and what a single grant covers.
type askedCall struct {
	Request string `json:"request"`
	Body    any    `json:"body,omitempty"`
	// ImageID is there because an image's name can move.
	ImageID string `json:"image_id,omitempty"`
	Upload  string `json:"upload,omitempty"`
}

// applyApprovals settles the asks of a request that is otherwise allowed.
func (x *exchange) applyApprovals() error {
	for _, approval := range approved.take(x) {
		if approval.Live.Err() != nil {
			return &deniedError{approval.Ended()}
		}
		x.decision.Approvals = append(x.decision.Approvals, approval)
	}
	if x.decision = x.decision.Under(x.decision.Approvals, policy.SameRule); len(x.decision.Asks) == 0 {
		return nil
	}
	call, err := x.describeCall()
	if err != nil {
		return err
	}
	x.decision = x.approve(x.decision, cmp.Or(x.input.Target.Name, x.subject), call)
	create, isCreate := x.request.Body.(*body.ContainerCreate)
	if isCreate && slices.ContainsFunc(x.decision.Approvals, func(a policy.Approval) bool { return a.Single }) {
		create.Image = call.ImageID
	}
	return nil
}

func (x *exchange) describeCall() (call askedCall, _ error) {
	r := x.request
	target, text, err := r.Rebuild()
	if call.Request = r.Route.Method + " " + target; err != nil {
		return call, err
	}
	if text != nil {
		call.Body = jsonObject(text) // Its keys come out sorted, so the same call reads the same.
	}
	if r.Route.Transfer == route.Upload && x.in.ContentLength != 0 {
		call.Upload = policy.NotShown
	}
	image := x.input.Target
	switch b := r.Body.(type) {
	case *body.Auth:
		call.Body = b.Username + " at " + b.ServerAddress
	case *body.ContainerCreate:
		image, err = x.find(route.Image, b.Image) // The client pulls a missing one, and calls again.
	}
	if image.Kind == route.Image {
		call.ImageID = image.ID
	}
	return call, err
}

// approvedObjects remembers the execs and containers whose creation was approved, until they start.
// `docker exec` and `docker run` take several calls, and the later ones name an id that nobody could grant in advance.
type approvedObjects struct {
	byKey *lru.Cache[objectKey, []policy.Approval]
}

type objectKey struct {
	repo, id, tenant string
	uid              uint32
	agent            bool
}

// approved is shared by all servers, since a repo has many sockets.
var approved = func() approvedObjects {
	cache, _ := lru.New[objectKey, []policy.Approval](4096) // Only a size below 1 fails.
	return approvedObjects{cache}
}()

func (x *exchange) keyOf(id string) objectKey {
	return objectKey{x.config.Repo.Name, id, x.caller.Tenant, x.caller.UID, x.caller.Agent}
}

// remember reads the id from the reply to an approved create.
func (a approvedObjects) remember(x *exchange, response *http.Response) error {
	if len(x.decision.Approvals) == 0 || x.operation() != "ContainerExec" && x.operation() != "ContainerCreate" {
		return nil
	}
	return reply.Apply(response, reply.Member("Id", reply.Text(func(id string) string {
		a.byKey.Add(x.keyOf(id), x.decision.Approvals)
		return id
	})))
}

// take returns the approvals that a request inherits from its object's creation. One start uses
// them up, unless one has ended: that refuses every start.
func (a approvedObjects) take(x *exchange) []policy.Approval {
	starts := slices.Contains([]string{"ExecStart", "ContainerStart", "ContainerRestart"}, x.operation())
	if !starts && x.operation() != "ContainerAttach" && x.operation() != "ContainerWait" {
		return nil
	}
	key := x.keyOf(x.request.Name)
	approvals, _ := a.byKey.Peek(key)
	hasEnded := slices.ContainsFunc(approvals, func(approval policy.Approval) bool { return approval.Live.Err() != nil })
	if starts && !hasEnded && !a.byKey.Remove(key) {
		return nil
	}
	return approvals
}
