package proxy

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"bulkhead/policy"
	"bulkhead/proxy/body"
	"bulkhead/proxy/reply"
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

// applyApprovals settles the asks of a request that is otherwise allowed.
func (x *exchange) applyApprovals() error {
	for _, approval := range x.approved.take(x) {
		if approval.Live.Err() != nil {
			return &deniedError{approval.Ended()}
		}
		x.decision.Approvals = append(x.decision.Approvals, approval)
	}
	if x.decision = x.decision.Under(x.decision.Approvals, policy.SameRule); len(x.decision.Asks) == 0 {
		return nil
	}
	target, text, err := x.request.Rebuild()
	if err != nil {
		return err
	}
	detail := struct {
		Request string `json:"request"`
		Body    any    `json:"body,omitempty"`
	}{Request: x.request.Route.Method + " " + target}
	if auth, isLogin := x.request.Body.(*body.Auth); isLogin {
		detail.Body = auth.Username + " at " + auth.ServerAddress
	} else if text != nil {
		detail.Body = jsonObject(text) // Its keys come out sorted, so the same call reads the same.
	}
	name := x.input.Target.Name
	if name == "" {
		name = x.subject
	}
	x.decision = x.approve(x.decision, name, detail)
	return nil
}

// approvedObjects remembers the execs and containers whose creation was approved, until they start.
// `docker exec` and `docker run` take several calls, and the later ones name an id that nobody could grant in advance.
type approvedObjects struct {
	mu   sync.Mutex
	byID *simplelru.LRU[string, approvedObject]
}

type approvedObject struct {
	creator   Caller
	approvals []policy.Approval
}

const maxApprovedObjects = 1024

// remember reads the id from the reply to an approved create.
func (a *approvedObjects) remember(x *exchange, response *http.Response) error {
	if len(x.decision.Approvals) == 0 || x.operation() != "ContainerExec" && x.operation() != "ContainerCreate" {
		return nil
	}
	return reply.Apply(response, reply.Member("Id", reply.Text(func(id string) string {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.byID == nil {
			a.byID, _ = simplelru.NewLRU[string, approvedObject](maxApprovedObjects, nil) // Only a size below 1 fails.
		}
		a.byID.Add(id, approvedObject{x.caller, x.decision.Approvals})
		return id
	})))
}

// take returns the approvals that a request inherits from its object's creation.
func (a *approvedObjects) take(x *exchange) []policy.Approval {
	operation := x.operation()
	if !slices.Contains([]string{"ExecStart", "ContainerAttach", "ContainerWait", "ContainerStart"}, operation) {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.byID == nil {
		return nil
	}
	object, found := a.byID.Peek(x.request.Name)
	if c := object.creator; !found || c.UID != x.caller.UID || c.Agent != x.caller.Agent || c.Tenant != x.caller.Tenant {
		return nil
	}
	if strings.HasSuffix(operation, "Start") {
		a.byID.Remove(x.request.Name)
	}
	return object.approvals
}
