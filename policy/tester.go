package policy

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/cover"
	"github.com/open-policy-agent/opa/v1/storage/inmem"
	"github.com/open-policy-agent/opa/v1/tester"
)

// TestReport is the outcome of the tests beside a policy.
type TestReport struct {
	Tests []TestResult `json:"tests"`
	// Coverage is the percentage of the policy's lines that ran. Presets and tests do not count.
	Coverage float64 `json:"coverage"`
	// NotCovered holds FILE:LINE for each line that did not.
	NotCovered []string `json:"not_covered"`
}

// TestResult is one test rule.
type TestResult struct {
	Name    string `json:"name"`
	File    string `json:"file"`
	Line    int    `json:"line"`
	Outcome string `json:"outcome"` // pass, fail or skip
	// Output is what the test printed, and its error.
	Output string `json:"output,omitempty"`
}

// RunTests runs the test rules in paths. As in a decision, only the allowed built-ins exist,
// and their errors are failures unless all the rules are of package docker.authz.
func RunTests(ctx context.Context, paths []string) (report TestReport, err error) {
	modules, data, err := readPaths(paths, true)
	if err != nil {
		return report, err
	}
	files := &sourceFiles{modules: map[string]*ast.Module{}}
	for _, folder := range []string{"bulkhead", folderOf(Repo), folderOf(Egress)} {
		if err := files.addEmbedded(folder); err != nil {
			return report, err
		}
	}
	measured := map[string]*ast.Module{}
	for name, module := range modules {
		files.modules[name], files.roots = module, append(files.roots, module.Package.Path)
		if !isTest(name) {
			measured[module.Package.Location.File] = module
		}
	}
	files.dropUnreachable()

	capabilities, all := Capabilities(), slices.Collect(maps.Values(modules))
	if slices.ContainsFunc(all, isAuthz) {
		capabilities = capabilitiesWithV0()
	}
	onlyAuthz := slices.ContainsFunc(all, isAuthz) && !slices.ContainsFunc(all, func(m *ast.Module) bool { return decides(m) && !isAuthz(m) })
	coverage := cover.New()
	results, err := tester.NewRunner().
		SetCompiler(ast.NewCompiler().WithCapabilities(capabilities).WithEnablePrintStatements(true)).
		SetStore(inmem.NewFromObject(data)).SetModules(files.modules).SetTimeout(time.Minute).
		SetCoverageQueryTracer(coverage).RaiseBuiltinErrors(!onlyAuthz).CapturePrintOutput(true).RunTests(ctx, nil)
	if err != nil {
		return report, fmt.Errorf("compile tests: %w", err)
	}
	for result := range results {
		report.Tests = append(report.Tests, testResult(result))
	}
	slices.SortFunc(report.Tests, func(a, b TestResult) int { return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line) })
	report.measure(coverage.Report(measured), measured)
	return report, ctx.Err()
}

func testResult(r *tester.Result) TestResult {
	result := TestResult{Name: r.Name, File: r.Location.File, Line: r.Location.Row, Outcome: "fail", Output: string(r.Output)}
	switch {
	case r.Error != nil:
		result.Output += r.Error.Error()
	case r.Skip:
		result.Outcome = "skip"
	case r.Pass():
		result.Outcome = "pass"
	}
	return result
}

func (r *TestReport) measure(all cover.Report, measured map[string]*ast.Module) {
	var covered, total int
	r.NotCovered = []string{}
	for name, file := range all.Files {
		if measured[name] == nil {
			continue
		}
		covered, total = covered+file.CoveredLines, total+file.CoveredLines+file.NotCoveredLines
		for _, missed := range file.NotCovered {
			r.NotCovered = append(r.NotCovered, fmt.Sprintf("%s:%d", name, missed.Start.Row))
		}
	}
	slices.Sort(r.NotCovered)
	r.NotCovered = slices.Compact(r.NotCovered)
	r.Coverage = 100 * float64(covered) / float64(max(total, 1))
}
