package proxy

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"bulkhead/policy"
	"bulkhead/proxy/lookup"
	"bulkhead/proxy/refusal"
	"bulkhead/proxy/relay"
)

// maxListed bounds the violations in one reply or record, since a request can break a rule many times over.
const maxListed = 50

// deniedError is the policy's refusal.
type deniedError struct{ decision policy.Decision }

func (e *deniedError) Error() string { return "denied by policy" }

// fail answers with an error, in the daemon's form.
func (x *exchange) fail(err error) {
	failure := x.failure(err)
	if x.in != nil && x.in.Header.Get("Upgrade") != "" {
		x.client.EndAfterReply()
	}
	text, _ := json.Marshal(failure, jsontext.AllowInvalidUTF8(true)) // A string always encodes.
	x.client.ReplyJSON(failure.Status, append(text, '\n'))
}

// failure returns what the client is told of an error, and records the error if it is a refusal.
func (x *exchange) failure(err error) lookup.Error {
	failure := lookup.Error{Status: http.StatusInternalServerError, Message: err.Error()}
	var decision policy.Decision
	if denied, ok := errors.AsType[*deniedError](err); ok {
		failure.Status, decision = http.StatusForbidden, denied.decision
	} else if refused, ok := errors.AsType[*refusal.Error](err); ok {
		failure.Status = refused.Status
		decision = x.refused(policy.Violation{Rule: refused.Rule, Message: refused.Message, Hint: refused.Hint})
	} else if answer, ok := errors.AsType[*lookup.Error](err); ok {
		if failure = *answer; answer.Foreign {
			decision = x.refused(policy.Violation{Rule: "foreign-object", Message: answer.Message})
		}
	} else if _, ok := errors.AsType[*relay.GatewayError](err); ok {
		failure.Status = http.StatusBadGateway
	}
	if len(decision.Violations) > 0 {
		decision.Violations = decision.Violations[:min(len(decision.Violations), maxListed)]
		if !failure.Foreign { // That must read like any missing object.
			failure.Message = explain(x.operation(), decision)
		}
		if err := x.record(decision); err != nil {
			x.config.Log.Error("record a refusal", "error", err)
		}
	}
	return failure
}

func (x *exchange) refused(violation policy.Violation) policy.Decision {
	return policy.Decision{Violations: []policy.Violation{violation}, PolicyHash: x.policy.Hash()}
}

// explain is what `docker` prints after "Error response from daemon:".
func explain(operation string, decision policy.Decision) string {
	if operation == "" {
		operation = "this request"
	}
	var text strings.Builder
	fmt.Fprintf(&text, "bulkhead denied %s:", operation)
	for _, v := range decision.Violations {
		fmt.Fprintf(&text, "\n  - %s [%s]", printable(v.Message), printable(v.Rule))
		if v.Hint != "" {
			text.WriteString("\n    hint: " + printable(v.Hint))
		}
	}
	for _, remedy := range decision.Remedies {
		text.WriteString("\n  " + printable(remedy))
	}
	return text.String()
}

// printable escapes control characters, so that a name in a message cannot send commands to the reader's terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return unicode.ReplacementChar
		}
		return r
	}, fmt.Sprintf("%.1000s", text))
}

func (x *exchange) operation() string {
	if x.request == nil || x.request.Route == nil {
		return ""
	}
	return x.request.Route.Operation
}

func (x *exchange) record(decision policy.Decision) error {
	return x.config.Audit.Record(Record{
		Caller: x.caller, Repo: x.config.Repo, Operation: x.operation(), Target: x.subject, Decision: decision,
	})
}
