package policy

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
)

// HasPatch reports whether the policy has any patch rule.
func (p *Policy) HasPatch() bool { return p != nil && p.patches.body != nil }

// Patch returns the policy's patches for input as one JSON object, or nil if there is none.
// A set has no order, so two patches that give one field different values are an error.
func (p *Policy) Patch(ctx context.Context, input any) ([]byte, error) {
	if !p.HasPatch() {
		return nil, nil
	}
	value, err := p.view(input)
	if err != nil {
		return nil, err
	}
	answers, err := p.eval(ctx, p.patches, value, time.Now().Add(Timeout))
	if err != nil {
		return nil, err
	}
	merged := ast.NewObject()
	for _, a := range answers {
		members, err := a.members()
		if err != nil {
			return nil, err
		}
		for _, member := range members {
			if merged, err = merge(merged, member.Value); err != nil {
				return nil, err
			}
		}
	}
	if merged.Len() == 0 {
		return nil, nil
	}
	plain, err := ast.JSON(merged)
	if err != nil {
		return nil, err
	}
	return json.Marshal(plain)
}

func merge(into ast.Object, patch ast.Value) (ast.Object, error) {
	object, ok := patch.(ast.Object)
	if !ok {
		return nil, fmt.Errorf("patch must hold objects, not %s", ast.ValueName(patch))
	}
	merged := into.Copy()
	return merged, object.Iter(func(key, value *ast.Term) error {
		if old := merged.Get(key); old != nil && !old.Equal(value) {
			inner, isObject := old.Value.(ast.Object)
			if !isObject {
				return fmt.Errorf("two patches disagree on %s", key)
			}
			both, err := merge(inner, value.Value)
			if err != nil {
				return err
			}
			value = ast.NewTerm(both)
		}
		merged.Insert(key, value)
		return nil
	})
}
