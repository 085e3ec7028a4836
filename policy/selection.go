package policy

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
)

// selection is a part of a value: all of it, or some of an object's members.
type selection struct {
	whole   bool
	members map[string]*selection
}

var everything = &selection{whole: true}

// member is nil if nothing of that member is selected.
func (s *selection) member(name string) *selection {
	if s.whole {
		return s
	}
	return s.members[name]
}

// add selects all that a path may lead to. It stops at an index or a variable.
func (s *selection) add(path ast.Ref) {
	for _, step := range path {
		name, isName := step.Value.(ast.String)
		if !isName {
			break
		}
		if s.members == nil {
			s.members = map[string]*selection{}
		}
		if s.members[string(name)] == nil {
			s.members[string(name)] = &selection{}
		}
		s = s.members[string(name)]
	}
	s.whole = true
}

// reader finds the part of the input on which some queries' answers can depend. In doubt it selects more.
type reader struct {
	compiler  *ast.Compiler
	operation string // the value of input.operation, or "" if it is not known
	selected  *selection
	followed  map[*ast.Rule]bool
}

func selectInput(compiler *ast.Compiler, operation string, queries ...query) *selection {
	r := reader{compiler, operation, &selection{}, map[*ast.Rule]bool{}}
	r.selected.add(operationTerm.Value.(ast.Ref)[1:])
	for _, q := range queries {
		r.walk(q.body)
	}
	return r.selected
}

func (r *reader) walk(node any) { ast.NewGenericVisitor(r.visit).Walk(node) }

// visit returns true if it has handled the node's children itself.
func (r *reader) visit(node any) bool {
	switch node := node.(type) {
	case *ast.With: // It can make the rules of another operation hold.
		r.selected.whole = true
	case ast.Var:
		r.selected.whole = r.selected.whole || ast.RootDocumentNames.Contains(ast.NewTerm(node))
	case ast.Ref:
		switch {
		case node.HasPrefix(ast.InputRootRef):
			r.selected.add(node[1:])
		case node.HasPrefix(ast.DefaultRootRef):
			// Only names narrow the search. The search distinguishes 1 from 1.0, and evaluation does not.
			for _, rule := range r.compiler.GetRulesDynamicWithOpts(node.StringPrefix(), ast.RulesOptions{IncludeHiddenModules: true}) {
				r.follow(rule)
			}
		default:
			return false
		}
		for _, step := range node[1:] {
			r.walk(step)
		}
		return true
	}
	return false
}

func (r *reader) follow(rule *ast.Rule) {
	for ; rule != nil && !r.followed[rule]; rule = rule.Else {
		if r.followed[rule] = true; !r.isForOtherOperations(rule.Body) {
			r.walk(rule.Head)
			r.walk(rule.Head.Ref()[1:])
			r.walk(rule.Body)
		}
	}
}

// isForOtherOperations looks only at a rule body's first expression. A later one might come after an error, and an
// error refuses the request.
func (r *reader) isForOtherOperations(body ast.Body) bool {
	subject := operationTerm
	if len(body) > 1 && isPlain(body[0]) && body[0].IsEquality() && body[0].Operand(1).Equal(subject) && isGenerated(body[0].Operand(0)) {
		subject, body = body[0].Operand(0), body[1:] // The compiler gives a call's argument a variable.
	}
	if r.operation == "" || len(body) == 0 || !isPlain(body[0]) || body[0].Operator().Equal(ast.NotEqual.Ref()) {
		return false
	}
	names := comparedWith(subject, body[0])
	return len(names) > 0 && !slices.ContainsFunc(names, func(term *ast.Term) bool {
		name, isName := term.Value.(ast.String)
		return !isName || string(name) == r.operation
	})
}

func isPlain(expr *ast.Expr) bool { return expr.IsCall() && !expr.Negated && len(expr.With) == 0 }

func isGenerated(term *ast.Term) bool {
	variable, ok := term.Value.(ast.Var)
	return ok && variable.IsGenerated()
}

var operationTerm = ast.RefTerm(ast.InputRootDocument, ast.StringTerm("operation"))

// comparedWith returns what an expression of the form `==`, `!=` or `in` sets subject against.
func comparedWith(subject *ast.Term, expr *ast.Expr) (others []*ast.Term) {
	operands := expr.Operands()
	if len(operands) != 2 || !slices.ContainsFunc(operands, subject.Equal) {
		return nil
	}
	switch expr.Operator().String() {
	case ast.Equal.Name, ast.NotEqual.Name, ast.Equality.Name:
		return slices.DeleteFunc(slices.Clone(operands), subject.Equal)
	case ast.Member.Name:
		if collection, ok := operands[1].Value.(interface{ Foreach(func(*ast.Term)) }); ok {
			collection.Foreach(func(member *ast.Term) { others = append(others, member) })
		}
	}
	return others
}
