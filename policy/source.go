package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"bulkhead/rego"
)

var userPackages = []string{Docker, Repo, Egress}

// sourceFiles is a Source, read and parsed.
type sourceFiles struct {
	roots   []ast.Ref // the packages whose allow, deny and so on count
	modules map[string]*ast.Module
	data    map[string]any
	schemas *ast.SchemaSet
	authz   *sourceFiles // nil without a package docker.authz
}

func readSource(src Source) (*sourceFiles, error) {
	if !slices.Contains(userPackages, src.Package) {
		return nil, fmt.Errorf("unknown package %q: use one of %s", src.Package, strings.Join(userPackages, ", "))
	}
	if presets := Presets(src.Package); !slices.Contains(presets, src.Preset) {
		return nil, fmt.Errorf("unknown preset %q: use one of %s", src.Preset, strings.Join(presets, ", "))
	}
	files := &sourceFiles{
		roots:   []ast.Ref{packageRef(src.Package)},
		modules: map[string]*ast.Module{},
		data:    map[string]any{},
		schemas: ast.NewSchemaSet(),
	}
	presetFolder := folderOf(src.Package)
	if src.Package == Docker {
		presetFolder = "bulkhead"
		files.roots = append(files.roots, packageRef("bulkhead.presets."+strings.ReplaceAll(src.Preset, "-", "_")))
	}
	if err := files.addSchema(folderOf(src.Package)); err != nil {
		return nil, err
	}
	if err := files.addEmbedded(presetFolder); err != nil {
		return nil, err
	}
	if err := files.addPaths(src.Paths, src.MayBeEmpty); err != nil {
		return nil, err
	}
	if err := errors.Join(files.addBundle(src.Bundle), files.addData(src.Data)); err != nil {
		return nil, err
	}
	if src.Package == Docker {
		files.authz = files.splitAuthz()
	}
	files.dropUnreachable()
	return files, nil
}

// Presets lists the presets of a package.
func Presets(pkg string) []string {
	if pkg != Docker {
		return []string{folderOf(pkg)}
	}
	var names []string
	files, _ := fs.Glob(rego.Files, "bulkhead/presets/*.rego") // The pattern is well formed.
	for _, file := range slices.DeleteFunc(files, isTest) {
		names = append(names, strings.ReplaceAll(strings.TrimSuffix(path.Base(file), ".rego"), "_", "-"))
	}
	return names
}

func folderOf(pkg string) string    { return strings.TrimPrefix(pkg, "bulkhead.") }
func packageRef(pkg string) ast.Ref { return ast.MustParseRef("data." + pkg) }

func (f *sourceFiles) addSchema(folder string) error {
	text, err := rego.Files.ReadFile(folder + "/input.schema.json")
	if err != nil {
		return err
	}
	var schema any
	if err := json.Unmarshal(text, &schema); err != nil {
		return fmt.Errorf("input schema of %s: %w", folder, err)
	}
	f.schemas.Put(ast.SchemaRootRef, schema)
	return nil
}

func (f *sourceFiles) addEmbedded(folder string) error {
	return fs.WalkDir(rego.Files, folder, func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".rego" || isTest(name) {
			return err
		}
		text, err := rego.Files.ReadFile(name)
		if err != nil {
			return err
		}
		f.modules["preset:"+name], err = ast.ParseModule("preset:"+name, string(text))
		return err
	})
}

func decides(module *ast.Module) bool {
	return slices.Contains(userPackages, strings.TrimPrefix(module.Package.Path.String(), "data.")) || isAuthz(module)
}

func (f *sourceFiles) addModules(modules map[string]*ast.Module) (hasRules bool, err error) {
	for name, module := range modules {
		pkg := strings.TrimPrefix(module.Package.Path.String(), "data.")
		switch {
		case f.modules[name] != nil:
			return false, fmt.Errorf("two files are named %s", name)
		case decides(module):
			hasRules = true
		case module.Package.Path.HasPrefix(packageRef("bulkhead")):
			return false, fmt.Errorf("%s: package %s is not one of %s; give a library a name outside bulkhead",
				name, pkg, strings.Join(userPackages, ", "))
		}
		f.modules[name] = module
	}
	return hasRules, nil
}

// dropUnreachable keeps the roots and what they refer to. The rest may be written for another input.
func (f *sourceFiles) dropUnreachable() {
	kept := map[string]*ast.Module{}
	for wanted := slices.Clone(f.roots); len(wanted) > 0; wanted = wanted[1:] {
		for name, module := range f.modules {
			pkg := module.Package.Path
			if kept[name] != nil || !pkg.HasPrefix(wanted[0]) && !wanted[0].HasPrefix(pkg) {
				continue
			}
			kept[name] = module
			ast.WalkRefs(module, func(ref ast.Ref) bool {
				if ref.HasPrefix(ast.DefaultRootRef) {
					wanted = append(wanted, ref.GroundPrefix())
				}
				return false
			})
		}
	}
	f.modules = kept
}

// hash covers meaning only: where a file lives and how it is laid out do not count.
func (f *sourceFiles) hash() (string, error) {
	var texts []string
	for module := range maps.Values(f.modules) {
		texts = append(texts, module.String())
	}
	if f.authz != nil {
		for module := range maps.Values(f.authz.modules) {
			texts = append(texts, module.String())
		}
	}
	slices.Sort(texts)
	sum := sha256.New()
	if err := json.NewEncoder(sum).Encode([]any{texts, f.data}); err != nil {
		return "", err
	}
	return hex.EncodeToString(sum.Sum(nil)), nil
}
