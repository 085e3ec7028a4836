package policy

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/metrics"
	"github.com/open-policy-agent/opa/v1/topdown"
)

// Timeout is how long one decision may take. A query that begins late still gets half of it.
const Timeout = time.Second

// query asks for some rules in every root package that defines them.
type query struct {
	body    ast.Body
	outputs []output
}

type output struct {
	rule     string
	variable ast.Var
}

// answer is the value that one package gave one rule.
type answer struct {
	rule  string
	value ast.Value
}

func newQuery(compiler *ast.Compiler, roots []ast.Ref, rules []string) (query, error) {
	var q query
	var text []string
	for _, rule := range rules {
		for _, root := range roots {
			ref := root.Append(ast.StringTerm(rule))
			if len(compiler.GetRules(ref)) == 0 {
				continue
			}
			// The comprehension keeps one undefined rule from making the whole query undefined.
			variable := fmt.Sprintf("out%d", len(q.outputs))
			text = append(text, fmt.Sprintf("%s = [value | value = %s]", variable, ref))
			q.outputs = append(q.outputs, output{rule, ast.Var(variable)})
		}
	}
	if len(text) == 0 {
		return q, nil
	}
	body, err := ast.ParseBody(strings.Join(text, "\n"))
	if err != nil {
		return q, err
	}
	q.body, err = compiler.QueryCompiler().Compile(body)
	return q, err
}

func (p *Policy) eval(ctx context.Context, q query, input ast.Value, deadline time.Time) ([]answer, error) {
	if q.body == nil {
		return nil, nil
	}
	cancel := topdown.NewCancel()
	// The last half is timed apart, so that one stall of the machine cannot use up all of the time.
	defer time.AfterFunc(time.Until(deadline)-Timeout/2, func() { time.AfterFunc(Timeout/2, cancel.Cancel) }).Stop()
	if ctx.Done() != nil {
		defer context.AfterFunc(ctx, cancel.Cancel)()
	}
	// Without strict errors, a deny rule whose built-in fails would just not fire.
	results, err := topdown.NewQuery(q.body).WithCompiler(p.compiler).WithStore(p.store).WithTransaction(p.txn).
		WithInput(ast.NewTerm(input)).WithCancel(cancel).WithMetrics(metrics.NoOp()).WithStrictBuiltinErrors(!p.lenient).Run(ctx)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case cancel.Cancelled():
		return nil, fmt.Errorf("no decision within %s", Timeout)
	case err != nil:
		return nil, withoutValues(err)
	case len(results) != 1:
		return nil, fmt.Errorf("the query has %d results", len(results))
	}
	var answers []answer
	for _, out := range q.outputs {
		if values, ok := results[0][out.variable].Value.(*ast.Array); ok && values.Len() == 1 {
			answers = append(answers, answer{out.rule, values.Elem(0).Value})
		}
	}
	return answers, nil
}

// withoutValues keeps the place and kind of an error. A built-in's own text can quote its
// arguments, which may be secret, and the error goes to the audit log.
func withoutValues(err error) error {
	if failure, ok := errors.AsType[*topdown.Error](err); ok && failure.Code != topdown.ConflictErr {
		builtin, _, _ := strings.Cut(failure.Message, ":")
		return fmt.Errorf("%s: %s in %s", failure.Location, failure.Code, builtin)
	}
	return err
}

// members returns the elements of a rule that must be a set.
func (a answer) members() ([]*ast.Term, error) {
	set, ok := a.value.(ast.Set)
	if !ok {
		return nil, fmt.Errorf("%s must be a set (write `%[1]s contains … if`), not %s", a.rule, ast.ValueName(a.value))
	}
	return set.Slice(), nil
}

// names returns the elements of a rule that must be a set of strings.
func (a answer) names() ([]string, error) {
	members, err := a.members()
	var names []string
	for _, member := range members {
		name, ok := member.Value.(ast.String)
		if !ok {
			return nil, fmt.Errorf("%s must hold strings, not %s", a.rule, ast.ValueName(member.Value))
		}
		names = append(names, string(name))
	}
	return names, err
}
