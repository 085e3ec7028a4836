package policy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
)

// Authz is the package of the policies that are written for opa-docker-authz.
const Authz = "docker.authz"

// RuleAuthz names the refusal by such a policy, which gives no reason.
const RuleAuthz = "docker-authz"

// AuthzRequest is an input that can also be shown as opa-docker-authz shows it.
type AuthzRequest interface {
	// AuthzInputs must each be allowed.
	AuthzInputs() ([]any, error)
}

// regoV0Builtins are pure too, and exist in Rego v0 only.
var regoV0Builtins = []*ast.Builtin{ast.All, ast.Any, ast.RegexMatchDeprecated, ast.SetDiff, ast.NetCIDROverlap}

func capabilitiesWithV0() *ast.Capabilities {
	capabilities := Capabilities()
	capabilities.Builtins = append(capabilities.Builtins, regoV0Builtins...)
	return capabilities
}

// parseModule parses Rego v1, and falls back to v0 for files outside Bulkhead's own packages.
func parseModule(name string, text []byte) (*ast.Module, error) {
	module, err := ast.ParseModule(name, string(text))
	if err != nil {
		old, oldErr := ast.ParseModuleWithOpts(name, string(text), ast.ParserOptions{RegoVersion: ast.RegoV0})
		if oldErr == nil && !old.Package.Path.HasPrefix(packageRef("bulkhead")) {
			return old, nil
		}
	}
	return module, err
}

// HasAuthz reports whether the policy has a package docker.authz, and so can judge only an AuthzRequest.
func (p *Policy) HasAuthz() bool { return p != nil && p.authz != nil }

// splitAuthz returns the files of docker.authz, if any. They are compiled apart, having another input.
func (f *sourceFiles) splitAuthz() *sourceFiles {
	authz := &sourceFiles{roots: []ast.Ref{packageRef(Authz)}, modules: maps.Clone(f.modules), data: f.data}
	if authz.dropUnreachable(); !slices.ContainsFunc(slices.Collect(maps.Values(authz.modules)), isAuthz) {
		return nil
	}
	return authz
}

func isAuthz(module *ast.Module) bool { return module.Package.Path.Equal(packageRef(Authz)) }

func (p *Policy) addAuthz(files *sourceFiles, preset string) error {
	compiler := ast.NewCompiler().WithCapabilities(capabilitiesWithV0())
	if compiler.Compile(files.modules); compiler.Failed() {
		return compiler.Errors
	}
	// Such policies count on a built-in that fails, as count does on null, being undefined.
	p.authz = &Policy{compiler: compiler, store: p.store, txn: p.txn, lenient: true}
	p.authzAllows = preset == "none"
	var err error
	if p.authz.verdict, err = newQuery(compiler, files.roots, []string{"allow"}); err != nil {
		return err
	}
	if p.authz.verdict.body == nil {
		return fmt.Errorf("package %s has no rule allow; if you ran it with -allowPath, add `allow := data.THAT.RULE`", Authz)
	}
	return nil
}

// askAuthz evaluates docker.authz. With a preset it can only refuse more; without one it also decides what is allowed.
func (p *Policy) askAuthz(ctx context.Context, input any, deadline time.Time, d *Decision) error {
	request, ok := input.(AuthzRequest)
	if !ok {
		return errors.New("package " + Authz + " can judge only a live request")
	}
	inputs, err := request.AuthzInputs()
	if err != nil {
		return err
	}
	for _, input := range inputs {
		value, err := Value(input)
		if err != nil {
			return err
		}
		answers, err := p.authz.eval(ctx, p.authz.verdict, value, deadline)
		if err != nil {
			return err
		}
		if len(answers) != 1 || answers[0].value.Compare(ast.Boolean(true)) != 0 {
			d.Violations = append(d.Violations, Violation{RuleAuthz, "data." + Authz + ".allow is not true", "ask the operator what the policy allows"})
			return nil
		}
	}
	d.Allowed = d.Allowed || p.authzAllows
	return nil
}
