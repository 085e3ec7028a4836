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
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// savedFiles is the machine's files, without the byte-order marks that editors give them.
type savedFiles struct{}

func (savedFiles) Open(name string) (fs.File, error)     { return os.Open(name) }
func (savedFiles) Stat(name string) (fs.FileInfo, error) { return os.Stat(name) }

func (savedFiles) ReadFile(name string) ([]byte, error) {
	text, err := os.ReadFile(name)
	if err == nil {
		text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	}
	return text, err
}

func isTest(file string) bool { return strings.HasSuffix(strings.ToLower(file), "_test.rego") }

func isData(file string) bool {
	return slices.Contains([]string{".json", ".yaml", ".yml"}, strings.ToLower(filepath.Ext(file)))
}

// readPaths differs from OPA's loader, which reads one version of Rego, and passes over RULES.REGO in silence.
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

// addPaths refuses files that would have no effect, since their author counts on their denials.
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
	// Of each path by itself, so that another's rules do not hide an empty or mistyped one. A file of data has none.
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

// hasVerdictRules tells rules whose package is mistyped from a library.
func hasVerdictRules(module *ast.Module) bool {
	return slices.ContainsFunc(module.Rules, func(rule *ast.Rule) bool {
		return slices.Contains([]string{"allow", "deny", "ask", "redact", "patch", "waive", "trial"}, rule.Head.Ref()[0].String())
	})
}

// hasSavedAsText finds rules to whose name an editor has added .txt.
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
