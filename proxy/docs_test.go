package proxy_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"bulkhead/proxy/route"
)

func TestRoutesPage(t *testing.T) {
	page := fmt.Appendf(nil, `# The proxy's routes

These are the operations of Engine API 1.%d to 1.%d, as a [policy](policy.md) sees them. Any other path is refused, and any
other parameter is dropped. Those that change something are in bold, and are recorded in the audit log. The page is made from the route table
by `+"`go test ./proxy -run TestRoutesPage -update`."+`

| input.operation | Request | input.resource | Transfer | input.params |
|---|---|---|---|---|
`, route.Oldest, route.Newest)
	for _, r := range route.Table {
		var params []string
		for _, param := range r.Params {
			params = append(params, param.Name)
		}
		operation := r.Operation
		if r.Changes {
			operation = "**" + operation + "**"
		}
		page = fmt.Appendf(page, "| %s | `%s %s` | %s | %s | %s |\n",
			operation, r.Method, strings.Replace(r.Pattern, "{}", "{name}", 1), r.Resource, r.Transfer, strings.Join(params, ", "))
	}
	golden(t, "../docs/reference/proxy-routes.md", page)
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func TestEveryRuleIsDocumented(t *testing.T) {
	page, found := readFile(t, "../docs/reference/proxy-rules.md"), 0
	ruleName := regexp.MustCompile(`(?:"rule": |refusal\.Forbidden\(|refusal\.New\([\w.]+, )"([\w-]+)"`)
	for _, pattern := range []string{"../rego/bulkhead/*/*.rego", "*.go", "*/*.go"} {
		files, err := filepath.Glob(pattern)
		require.NoError(t, err)
		for _, file := range files {
			if strings.HasSuffix(file, "_test.go") {
				continue
			}
			for _, match := range ruleName.FindAllStringSubmatch(readFile(t, file), -1) {
				if found++; !strings.Contains(page, "`"+match[1]+"`") {
					t.Errorf("%s has the rule %s, which the page lacks", file, match[1])
				}
			}
		}
	}
	if found < 40 {
		t.Errorf("only %d rules were found", found)
	}
}

func TestDocumentedPoliciesCompile(t *testing.T) {
	examples := regexp.MustCompile("(?s)```rego\n(?:package bulkhead.docker\n)?(.*?)```").
		FindAllStringSubmatch(readFile(t, "../docs/reference/policy.md")+readFile(t, "../docs/guides/proxy.md")+readFile(t, "../docs/reference/builds.md"), -1)
	for _, example := range examples {
		loadPolicy(t, "tenant", example[1])
	}
	if len(examples) < 4 {
		t.Errorf("only %d examples were found", len(examples))
	}
}
