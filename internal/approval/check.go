package approval

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"bulkhead/internal/api"
	"bulkhead/internal/audit"
	"bulkhead/policy"
	"bulkhead/proxy"
)

// Approve is Check as proxy.Config wants it.
func (s *Store) Approve(refused proxy.Record, detail []byte) policy.Decision {
	return s.Check(audit.EventOf(refused), detail, refused.Decision)
}

// Check takes a call that only asks refuse. If grants answer them all, it uses up the single ones among those
// and allows the call. Otherwise it uses none, and the decision names a request for what is missing.
// The JSON in detail tells the call from every other with the same operation and target.
func (s *Store) Check(call audit.Event, detail []byte, decision policy.Decision) policy.Decision {
	if len(decision.Asks) == 0 {
		return decision
	}
	text := jsontext.Value(slices.Clone(detail))
	if err := text.Format(); err != nil { // It undoes the escapes that would hide a shell's < > and & from the approver.
		return failed(decision, err)
	}
	who := call.Caller
	asked := &request{Version: version, Approval: api.Approval{
		Asker: api.Asker{UID: who.UID, Agent: who.Agent, AgentBy: who.AgentBy, Tenant: who.Tenant, Via: who.Via},
		Repo:  call.Repo, Operation: call.Operation, Target: call.Target, Detail: string(text),
	}}
	asked.Person = personBehind(who.UID, who.PID)
	if s.config.Repo != nil {
		var creator uint32
		if asked.RepoGUID, creator = s.config.Repo(call.Repo); who.UID == nobody {
			asked.Person = creator
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var grants []*request
	for _, ask := range decision.Asks {
		if grant := s.grantFor(asked, ask); grant == nil {
			asked.Asks = append(asked.Asks, ask)
			asked.Reasons = append(asked.Reasons, api.ApprovalReason{
				Rule: ask.Rule, Message: ask.Message, Target: cmp.Or(ask.Target, call.Target), Approver: string(ask.Approver),
			})
		} else if !slices.Contains(grants, grant) {
			grants = append(grants, grant)
		}
	}
	if len(asked.Asks) > 0 {
		return s.refuse(asked, decision)
	}
	var approvals []policy.Approval
	for _, grant := range grants {
		if !grant.Timed {
			if err := s.update(grant, func(r *request) { r.State = api.ApprovalUsed }); err != nil {
				return failed(decision, err)
			}
		}
		approvals = append(approvals, policy.Approval{ID: grant.ID, By: grant.AnsweredBy, Single: !grant.Timed, Asks: decision.Asks, Live: grant.live})
	}
	decision.Approvals = policy.AddApprovals(decision.Approvals, approvals...)
	return decision.Under(approvals, policy.SameRule)
}

func failed(decision policy.Decision, err error) policy.Decision {
	decision.Remedies = []string{"This needs a person's approval, but no request was filed, because " + strings.ReplaceAll(err.Error(), ": ", ", ")}
	return decision
}

func (r *request) sameCaller(other *request) bool {
	a, b := r.Asker, other.Asker
	return a.UID == b.UID && a.Agent == b.Agent && a.Tenant == b.Tenant
}

func (r *request) sameCall(other *request) bool {
	return r.sameCaller(other) && r.Repo == other.Repo && r.Operation == other.Operation && r.Target == other.Target && r.Detail == other.Detail
}

// answers reports whether r, as a grant, would lift one ask of a call.
func (r *request) answers(call *request, ask policy.Ask) bool {
	if !r.sameCaller(call) || r.Repo != call.Repo || r.RepoGUID != call.RepoGUID || !r.Timed && !r.sameCall(call) {
		return false
	}
	return slices.ContainsFunc(r.Asks, func(granted policy.Ask) bool {
		return policy.SameRule(ask, granted) && cmp.Or(ask.Target, call.Target) == cmp.Or(granted.Target, r.Target)
	})
}

// grantFor returns the grant that lasts longest, or nil.
func (s *Store) grantFor(call *request, ask policy.Ask) (best *request) {
	for _, r := range s.requests {
		if r.state() == api.ApprovalGranted && r.answers(call, ask) && (best == nil || r.Until.After(best.Until)) {
			best = r
		}
	}
	return best
}

// refuse names the request for a call, and files one if there is none.
func (s *Store) refuse(asked *request, decision policy.Decision) policy.Decision {
	r := s.standing(asked)
	if r == nil {
		if err := s.file(asked); err != nil {
			return failed(decision, err)
		}
		r = asked
	}
	decision.Request, decision.Violations = r.ID, nil
	for _, ask := range asked.Asks {
		decision.Violations = append(decision.Violations, ask.Violation)
	}
	if r.State == api.ApprovalRefused {
		decision.Violations[0].Message += fmt.Sprintf(" (%s has refused request %s)", r.AnsweredBy, r.ID)
		return decision
	}
	decision.Violations[0].Message += " (needs approval: request " + r.ID + ")"
	grant := s.command("grant", r)
	if span := asked.Asks[0].For; span != "" {
		grant += " --for " + span
	}
	decision.Remedies = []string{"Ask " + r.approver() + " to run: " + grant, "Wait for the answer, then try again: " + s.command("wait", r)}
	return decision
}

// standing returns the request for the same call that is pending or was lately refused, or nil.
func (s *Store) standing(asked *request) *request {
	for _, r := range s.requests {
		if (r.State == api.ApprovalPending || r.State == api.ApprovalRefused) && !r.isOver() &&
			!slices.ContainsFunc(asked.Asks, func(ask policy.Ask) bool { return !r.answers(asked, ask) }) {
			return r
		}
	}
	return nil
}

func (s *Store) file(asked *request) error {
	s.tidy()
	if err := s.checkLimits(asked); err != nil {
		return err
	}
	id := make([]byte, 6)
	_, _ = rand.Read(id) // It never fails.
	asked.ID, asked.State, asked.AskedAt = hex.EncodeToString(id), api.ApprovalPending, time.Now().UTC()
	asked.Until, asked.Asker.User = asked.AskedAt.Add(pendingLife), userName(asked.Asker.UID, asked.Person)
	if err := s.update(asked, func(*request) {}); err != nil {
		return err
	}
	s.notify(asked)
	return nil
}

func (s *Store) checkLimits(asked *request) error {
	var recent, pending int
	for _, r := range s.requests {
		// Every fork's gateway and containers have the same uid, so they are charged to the fork's creator.
		if !r.sameCaller(asked) || asked.Asker.UID == nobody && r.Person != asked.Person {
			continue
		}
		if r.state() == api.ApprovalPending {
			pending++
		}
		if time.Since(r.AskedAt).Abs() < time.Minute {
			recent++
		}
	}
	switch {
	case len(asked.Detail)+len(fmt.Sprint(asked.Repo, asked.Target, asked.Reasons)) > maxSize:
		return fmt.Errorf("the call is over %d KiB, which is too much to review", maxSize>>10)
	case pending >= maxPendingEach:
		return fmt.Errorf("this caller has %d requests that wait for an answer", pending)
	case recent >= maxPerMinute:
		return fmt.Errorf("this caller has made %d requests within a minute", recent)
	case len(s.requests) >= maxStored:
		return errors.New("too many requests are open")
	}
	return nil
}

// oneLine keeps a caller's text short, and from posing as another line.
func oneLine(text string) string {
	return fmt.Sprintf("%.200s", strings.Join(strings.Fields(text), " "))
}
