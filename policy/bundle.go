package policy

import (
	"errors"
	"fmt"
	"maps"

	"github.com/open-policy-agent/opa/v1/ast"
)

// Bundle is the content of an OPA bundle. It is never changed, so policies may share it.
type Bundle struct {
	Revision string
	Data     map[string]any
	modules  map[string]*ast.Module
}

// NewBundle holds every module to the allowed built-ins, even one that no verdict
// uses: OPA's plugins evaluate the rules in system.log by themselves.
func NewBundle(revision string, texts map[string][]byte, data map[string]any) (*Bundle, error) {
	b := &Bundle{Revision: revision, Data: data, modules: map[string]*ast.Module{}}
	for name, text := range texts {
		module, err := parseModule(name, text)
		if err != nil {
			return nil, err
		}
		b.modules[name] = module
	}
	compiler := ast.NewCompiler().WithCapabilities(capabilitiesWithV0())
	if compiler.Compile(b.modules); compiler.Failed() {
		return nil, compiler.Errors
	}
	maps.DeleteFunc(b.modules, func(name string, _ *ast.Module) bool { return isTest(name) })
	return b, nil
}

func (f *sourceFiles) addBundle(b *Bundle) error {
	if b == nil {
		return nil
	}
	hasRules, err := f.addModules(b.modules)
	if err != nil {
		return err
	}
	if !hasRules {
		return errors.New("the bundle has no rules in a package that Bulkhead reads, such as " + Docker)
	}
	return f.addData(b.Data)
}

func (f *sourceFiles) addData(data map[string]any) error {
	for name, value := range data {
		if _, taken := f.data[name]; taken {
			return fmt.Errorf("data.%s comes from two places; rename it in your files", name)
		}
		f.data[name] = value
	}
	return nil
}
