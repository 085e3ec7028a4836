package policy

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
)

// Document decodes the value of a rule that needs no input, such as a list that users add to.
func (p *Policy) Document(ctx context.Context, pkg, rule string, into any) error {
	q, err := newQuery(p.compiler, []ast.Ref{packageRef(pkg)}, []string{rule})
	if err != nil {
		return err
	}
	answers, err := p.eval(ctx, q, emptyObject.Value, time.Now().Add(Timeout))
	if err != nil {
		return err
	}
	if len(answers) != 1 {
		return fmt.Errorf("%s.%s is undefined", pkg, rule)
	}
	plain, err := ast.JSON(answers[0].value) // Sets become arrays.
	if err != nil {
		return err
	}
	text, err := json.Marshal(plain)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}
