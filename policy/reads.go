package policy

import (
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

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
