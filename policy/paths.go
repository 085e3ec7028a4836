package policy

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/loader"

	"bulkhead/internal/text"
)

// savedFiles is the local filesystem, with byte-order marks removed from the files.
type savedFiles struct{}

func (savedFiles) Open(name string) (fs.File, error)     { return os.Open(name) }
func (savedFiles) Stat(name string) (fs.FileInfo, error) { return os.Stat(name) }

func (savedFiles) ReadFile(name string) ([]byte, error) {
	content, err := os.ReadFile(name)
	return text.Decode(content), err
}

func isTest(file string) bool { return strings.HasSuffix(strings.ToLower(file), "_test.rego") }

func isData(file string) bool {
	return slices.Contains([]string{".json", ".yaml", ".yml"}, strings.ToLower(filepath.Ext(file)))
}

// readPaths replaces OPA's loader, which reads only one version of Rego and silently skips a file such as RULES.REGO.
func readPaths(paths []string, withTests bool) (map[string]*ast.Module, map[string]any, error) {
	modules := map[string]*ast.Module{}
	var faults []error
	loaded, err := loader.NewFileLoader().WithFS(savedFiles{}).Filtered(paths, func(name string, info fs.FileInfo, depth int) (skip bool) {
		switch extension := filepath.Ext(name); {
		case depth > 0 && (strings.HasPrefix(info.Name(), ".") || !withTests && isTest(name)):
		case info.IsDir():
			return false
		case strings.EqualFold(extension, ".rego"):
			text, err := savedFiles{}.ReadFile(name)
			if err == nil {
				modules[filepath.Clean(name)], err = parseModule(name, text)
			}
			faults = append(faults, err)
		case isData(name) && extension != strings.ToLower(extension):
			faults = append(faults, fmt.Errorf("%s would not be read as data; write its extension in lower case", name))
		default:
			return false
		}
		return true
	})
	if err := errors.Join(append(faults, err)...); err != nil {
		return nil, nil, err
	}
	maps.Copy(modules, loaded.ParsedModules())
	return modules, loaded.Documents, nil
}

// addPaths refuses files that would have no effect, because their author relies on their denials.
func (f *sourceFiles) addPaths(paths []string, mayBeEmpty bool) error {
	if len(paths) == 0 {
		return nil
	}
	modules, data, err := readPaths(paths, false)
	if err != nil {
		return err
	}
	f.data = data
	if _, err := f.addModules(modules); err != nil {
		return err
	}
	// Each path is checked separately, so that the rules in one do not hide that another is empty or mistyped. A data
	// file has no rules.
	for _, given := range paths {
		path := plainPath(given)
		info, err := os.Stat(path)
		switch {
		case err != nil:
			return err
		case anyWithin(modules, path, decides):
			continue
		case !info.IsDir() && isData(path) && len(modules) > 0:
			continue
		case info.IsDir() && mayBeEmpty && !anyWithin(modules, path, hasVerdictRules) && !hasSavedAsText(path):
			continue
		}
		return fmt.Errorf("no .rego file in %s is of package %s; add one, or do without that path", path, strings.Join(userPackages, " or "))
	}
	return nil
}

// plainPath takes off what OPA lets a path begin with: a place in data, or file://.
func plainPath(given string) string {
	_, given = loader.SplitPrefix(given)
	if address, err := url.Parse(given); err == nil && address.Scheme == "file" {
		return address.Path
	}
	return given
}

// hasVerdictRules distinguishes a library from rules whose package name is mistyped.
func hasVerdictRules(module *ast.Module) bool {
	return slices.ContainsFunc(module.Rules, func(rule *ast.Rule) bool {
		return slices.Contains([]string{"allow", "deny", "ask", "redact", "patch", "waive", "trial"}, rule.Head.Ref()[0].String())
	})
}

// hasSavedAsText finds rule files whose name an editor has extended with .txt.
func hasSavedAsText(folder string) bool {
	names, _ := fs.Glob(os.DirFS(folder), "*.rego.txt") // The pattern is well formed.
	return len(names) > 0
}

func anyWithin(modules map[string]*ast.Module, path string, matches func(*ast.Module) bool) bool {
	for name, module := range modules {
		within, err := filepath.Rel(path, name)
		if err == nil && filepath.IsLocal(within) && matches(module) {
			return true
		}
	}
	return false
}
