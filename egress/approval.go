package egress

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/open-policy-agent/opa/v1/ast"

	"bulkhead/policy"
)

// asked is what an approver is shown of a connection or a request, and what a single grant covers.
type asked struct {
	To          string              `json:"to"`
	Method      string              `json:"method,omitempty"`
	Path        string              `json:"path,omitempty"`
	Query       map[string][]string `json:"query,omitempty"`
	Credentials []string            `json:"credentials,omitempty"`
	Body        any                 `json:"body,omitempty"`
}

// underApprovals lifts the asks that were granted for this connection.
func (c *connection) underApprovals(decision policy.Decision) policy.Decision {
	c.mu.Lock()
	defer c.mu.Unlock()
	return decision.Under(c.approvals, policy.SameRule)
}

// decide judges a step of the connection, or a request on it that lasts as long as ctx. A grant for
// a step covers the later steps and requests under the same rule. One for a request covers only that.
func (c *connection) decide(ctx context.Context, in input) policy.Decision {
	to, decision := Rule{in.Host, in.Port}, c.judge(in)
	if to == c.to { // A redirect leads to a host that nobody has approved.
		decision = c.underApprovals(decision)
	}
	held := len(decision.Approvals)
	if len(decision.Asks) > 0 {
		decision = c.ask(to, in, decision)
	}
	if !decision.Allowed {
		return decision
	}
	granted := decision.Approvals[held:]
	if isNewTrial := c.noteTrial(decision.Trial); isNewTrial || len(granted) > 0 {
		if err := c.host.Audit(c.fork.Repo, to, decision); err != nil && len(granted) > 0 {
			return refusal("audit", "an approved call that cannot be recorded is refused: %v", err)
		}
	}
	policy.CutWhenEnded(ctx, granted, c.cut)
	if in.Operation != opRequest && to == c.to {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.approvals = policy.AddApprovals(c.approvals, granted...)
	}
	return decision
}

func (c *connection) ask(to Rule, in input, decision policy.Decision) policy.Decision {
	call := asked{To: to.String(), Method: in.Method, Path: in.Path, Query: in.Query, Credentials: in.Credentials}
	var err error
	switch {
	case in.Body != nil:
		call.Body, err = ast.JSON(in.Body)
	case in.bodyText != "":
		call.Body = in.bodyText
	case in.HasBody:
		call.Body = policy.NotShown
	}
	detail, marshalErr := json.Marshal(call)
	if err != nil || marshalErr != nil || c.host.Approve == nil {
		return decision
	}
	return c.host.Approve(c.fork.Repo, to, decision, detail)
}

// maxShownBody is the largest body that is read only to be shown to an approver.
const maxShownBody = 16 << 10

// bodyToShow returns the body of a request that needs approval, if it is short text.
func (e *exchange) bodyToShow(w http.ResponseWriter, r *http.Request, in input) string {
	if r.ContentLength <= 0 || r.ContentLength > maxShownBody || !e.host.Policy(e.fork.Repo).HasAsk() || len(e.underApprovals(e.judge(in)).Asks) == 0 {
		return ""
	}
	if text, err := peekBody(w, r); err == nil && utf8.Valid(text) {
		return string(text)
	}
	return ""
}

// noteTrial reports whether a rule on trial objects to this connection for the first time.
func (c *connection) noteTrial(violations []policy.Violation) (isNew bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, violation := range violations {
		if !slices.Contains(c.onTrial, violation.Rule) {
			c.onTrial, isNew = append(c.onTrial, violation.Rule), true
		}
	}
	return isNew
}

func explain(decision policy.Decision) string {
	var text strings.Builder
	text.WriteString("bulkhead: this request may not leave the fork")
	for _, violation := range decision.Violations {
		fmt.Fprintf(&text, "\n%s: %s", violation.Rule, violation.Message)
		if violation.Hint != "" {
			fmt.Fprintf(&text, " (%s)", violation.Hint)
		}
	}
	for _, remedy := range decision.Remedies {
		fmt.Fprintf(&text, "\n%s", remedy)
	}
	return text.String()
}
