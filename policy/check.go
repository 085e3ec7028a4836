package policy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"bulkhead/rego"
)

// Check compiles the files as each package's policy. It also reports comparisons of input.operation with a name that no
// Docker operation has, which would compile but never match.
func Check(ctx context.Context, preset string, paths []string) error {
	docker := Source{Package: Docker, Preset: preset, Paths: paths}
	if _, err := Load(ctx, docker); err != nil {
		return err
	}
	for _, pkg := range []string{Repo, Egress} {
		if _, err := Load(ctx, Source{Package: pkg, Preset: folderOf(pkg), Paths: paths}); err != nil {
			return err
		}
	}
	files, err := readSource(docker)
	if err != nil {
		return err
	}
	return checkOperations(files.modules)
}

func checkOperations(modules map[string]*ast.Module) error {
	var schema struct {
		Properties map[string]struct{ Enum []string }
	}
	text, err := rego.Files.ReadFile("docker/input.schema.json")
	if err = errors.Join(err, json.Unmarshal(text, &schema)); err != nil {
		return err
	}
	var unknown []error
	for _, name := range slices.Sorted(maps.Keys(modules)) {
		ast.WalkExprs(modules[name], func(expr *ast.Expr) bool {
			for _, term := range comparedWith(operationTerm, expr) {
				if name, ok := term.Value.(ast.String); ok && !slices.Contains(schema.Properties["operation"].Enum, string(name)) {
					unknown = append(unknown, fmt.Errorf("%s: no operation is named %s; docs/reference/proxy-routes.md lists them", expr.Location, name))
				}
			}
			return false
		})
	}
	return errors.Join(unknown...)
}
