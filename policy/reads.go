package policy

import (
	"reflect"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

// Reads reports whether any rule may look at input.FIELD, so that a caller can skip costly ones.
func (p *Policy) Reads(field string) bool { return p.ReadsFor("", field) }

// ReadsFor is Reads for the inputs of one operation.
func (p *Policy) ReadsFor(operation, field string) bool {
	return p != nil && p.selectionFor(operation).member(field) != nil
}

func (p *Policy) selectionFor(operation string) *selection {
	known, ok := p.selections.Load(operation)
	if !ok {
		known = selectInput(p.compiler, operation, p.verdict, p.excuses, p.patches)
		p.selections.Store(operation, known)
	}
	return known.(*selection)
}

// view converts as much of the input as the rules can read. An ast.Value stays whole.
func (p *Policy) view(input any) (ast.Value, error) {
	return valueOf(input, p.selectionFor(operationOf(input)))
}

// operationOf is "" unless input is a struct with that field.
func operationOf(input any) string {
	if v := reflect.Indirect(reflect.ValueOf(input)); v.Kind() == reflect.Struct {
		fields := Fields(v.Type())
		for i := range fields {
			if field := &fields[i]; field.Key == "operation" && field.Type == reflect.TypeFor[string]() && len(field.Index) == 1 {
				return v.Field(field.Index[0]).String()
			}
		}
	}
	return ""
}

// Restricts reports whether a rule of the user's, other than allow, names the operation.
func (p *Policy) Restricts(operation string) (found bool) {
	if p == nil {
		return false
	}
	for name, module := range p.compiler.Modules {
		for _, rule := range module.Rules {
			if !strings.HasPrefix(name, "preset:") && rule.Head.Ref().String() != "allow" {
				ast.WalkTerms(rule, func(term *ast.Term) bool {
					found = found || term.Value == ast.String(operation)
					return found
				})
			}
		}
	}
	return found
}

// InputRefs lists the parts of the input that the user's rules refer to, each up to its first variable.
// Indexes of lists are dropped. The presets' are left out: they refer to large parts, and read no secret in them.
func (p *Policy) InputRefs() (refs []ast.Ref) {
	for name, module := range p.compiler.Modules {
		if strings.HasPrefix(name, "preset:") {
			continue
		}
		ast.WalkRefs(module, func(ref ast.Ref) bool {
			if ref.HasPrefix(ast.InputRootRef) {
				refs = append(refs, slices.DeleteFunc(ref.GroundPrefix().Copy(), isIndex))
			}
			return false
		})
	}
	return refs
}

func isIndex(term *ast.Term) bool {
	_, isNumber := term.Value.(ast.Number)
	return isNumber
}
