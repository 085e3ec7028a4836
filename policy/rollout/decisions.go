package rollout

import (
	"context"
	"crypto/rand"
	"strings"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/server"

	"bulkhead/policy"
)

// loggedFields say who did what to which thing. Bodies, parameters, mount options, labels and
// the parts of a web request may hold secrets, and a field that is added later stays out too.
var loggedFields = strings.Fields(`version operation resource changes api_version caller repo name image tags host port method`)

// loggedResult has no messages, which a rule may build from any part of the input.
type loggedResult struct {
	Allowed    bool     `json:"allowed"`
	Rules      []string `json:"rules"`
	Waived     []string `json:"waived"`
	PolicyHash string   `json:"policy_hash"`
}

// decisionLogger returns what sends the decisions of one policy.
func (f *fleet) decisionLogger(pkg string, from *policy.Bundle) func(context.Context, ast.Value, policy.Decision) {
	bundles := map[string]server.BundleInfo{}
	if from != nil {
		bundles[f.bundleName] = server.BundleInfo{Revision: from.Revision}
	}
	return func(ctx context.Context, input ast.Value, decision policy.Decision) {
		shown := ast.NewObject()
		if object, ok := input.(ast.Object); ok {
			for _, field := range loggedFields {
				if value := object.Get(ast.StringTerm(field)); value != nil {
					shown.Insert(ast.StringTerm(field), value)
				}
			}
		}
		var result any = loggedResult{decision.Allowed, ruleNames(decision.Violations), ruleNames(decision.Waived), decision.PolicyHash}
		plain, err := ast.JSON(shown)
		if err == nil {
			err = f.decisions.Log(context.WithoutCancel(ctx), &server.Info{
				DecisionID: rand.Text(), Timestamp: time.Now().UTC(), Path: strings.ReplaceAll(pkg, ".", "/"),
				Bundles: bundles, Input: &plain, InputAST: shown, Results: &result,
			})
		}
		if err != nil {
			f.log.Error("log a decision", "error", err)
		}
	}
}

func ruleNames(violations []policy.Violation) []string {
	names := []string{}
	for _, violation := range violations {
		names = append(names, violation.Rule)
	}
	return names
}
