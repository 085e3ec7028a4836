package recording

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"bulkhead/policy"
)

// Verdict is what a policy makes of one request.
type Verdict struct {
	Number     int    `json:"number"`
	Operation  string `json:"operation"`
	Target     string `json:"target"`
	WasAllowed bool   `json:"was_allowed"`
	policy.Decision
	// Unsure holds the fields that were left out of the request and that the policy may read.
	Unsure []string `json:"unsure,omitempty"`
}

// Replay judges each request of a recording anew.
func Replay(ctx context.Context, r io.Reader, candidate *policy.Policy, each func(Verdict)) error {
	if candidate.HasAuthz() {
		return errors.New("it lacks the input of package " + policy.Authz + "; try such a policy with `bulkhead policy eval -- docker …` or `bulkhead proxy --mode audit`")
	}
	reads := candidate.InputRefs()
	return read(r, func(number int, entry Entry) error {
		value, err := ast.ValueFromReader(bytes.NewReader(entry.Input))
		input, isObject := value.(ast.Object)
		if err != nil || !isObject {
			return errors.New("its input is not an object")
		}
		verdict := Verdict{Number: number, Target: entry.Target, WasAllowed: entry.Allowed, Decision: judge(ctx, candidate, input)}
		if operation := input.Get(ast.StringTerm("operation")); operation != nil {
			if err := ast.As(operation.Value, &verdict.Operation); err != nil {
				return err
			}
		}
		for _, field := range entry.LeftOut {
			leftOut, err := ast.ParseRef(field)
			if err != nil {
				return err
			}
			if slices.ContainsFunc(reads, func(ref ast.Ref) bool { return ref.HasPrefix(leftOut) || leftOut.HasPrefix(ref) }) {
				verdict.Unsure = append(verdict.Unsure, field)
			}
		}
		each(verdict)
		return ctx.Err()
	})
}

// judge patches the body alone: input.image and input.mounts stay as they were recorded.
func judge(ctx context.Context, candidate *policy.Policy, input ast.Object) policy.Decision {
	key := ast.StringTerm("body")
	if body := input.Get(key); body != nil && !body.Equal(ast.ObjectTerm()) {
		text, err := candidate.Patch(ctx, input)
		if err == nil && text != nil {
			var patch ast.Value
			if patch, err = ast.ValueFromReader(bytes.NewReader(text)); err == nil {
				input.Insert(key, overlay(body, ast.NewTerm(patch)))
			}
		}
		if err != nil {
			return policy.Decision{Violations: []policy.Violation{policy.Failure(err)}, PolicyHash: candidate.Hash()}
		}
	}
	return candidate.Decide(ctx, input)
}

func overlay(base, patch *ast.Term) *ast.Term {
	below, isObject := base.Value.(ast.Object)
	above, patchIsObject := patch.Value.(ast.Object)
	if !isObject || !patchIsObject {
		return patch
	}
	merged, _ := below.MergeWith(above, func(old, over *ast.Term) (*ast.Term, bool) { return overlay(old, over), false })
	return ast.NewTerm(merged)
}
