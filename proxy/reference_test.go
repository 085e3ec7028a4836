package proxy_test

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"bulkhead/internal/testhost"
	"bulkhead/proxy/route"
)

func (s *schema) typeName() string {
	if s.Items != nil {
		return "list of " + s.Items.typeName()
	}
	if s.Type == "object" && s.Properties == nil {
		return "map"
	}
	var choices []string
	for _, choice := range s.AnyOf {
		choices = append(choices, choice.typeName())
	}
	return s.Type + strings.Join(choices, " or ")
}

// rows gathers the fields of each object by type, to keep the page short.
func (s *schema) rows(path string) string {
	if s.Items != nil {
		return s.Items.rows(path + "[_]")
	}
	var own, nested strings.Builder
	byType := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		field := s.Properties[name]
		if rows := field.rows(path + "." + name); rows != "" {
			nested.WriteString(rows)
		} else {
			byType[field.typeName()] = append(byType[field.typeName()], "`"+name+"`")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byType)) {
		fmt.Fprintf(&own, "| `%s` | %s | %s |\n", path, name, strings.Join(byType[name], ", "))
	}
	return own.String() + nested.String()
}

func TestInputPage(t *testing.T) {
	const head = "\n| In | Type | Fields |\n|---|---|---|\n"
	var input schema
	require.NoError(t, json.Unmarshal([]byte(readFile(t, "../rego/docker/input.schema.json")), &input))
	delete(input.Properties, "body")
	page := []byte(`# The input of a Docker policy

Every field, with its type. [Policy](policy.md#the-input) says what they mean, and the [routes](proxy-routes.md) which
parameters each operation has. The page is made from the schema by ` + "`go test ./proxy -run TestInputPage -update`.\n" + head + input.rows("input"))
	for _, r := range route.Table {
		if r.Body != nil {
			if rows := schemaOf(r.Body).rows("input.body"); rows != "" {
				page = append(page, "\n## The body of "+r.Operation+"\n"+head+rows...)
			}
		}
	}
	golden(t, "../docs/reference/policy-input.md", page)
}

func TestExamplePolicies(t *testing.T) {
	e := &endpoint{t: t}
	examples, err := filepath.Abs("../examples/policies")
	require.NoError(t, err)
	e.says("for folder in "+examples+"/*/; do "+bulkhead(t)+" policy test --min-coverage 100 $folder && "+
		testhost.Tool(t, "opa")+" test $folder || exit; done", 0)
	eval := bulkhead(t) + " policy eval --policy " + examples
	e.says(eval+" -- docker run redis", 4, "[registry]", "[limits]", "[no-root]", "[team]")
	e.says(eval+" --uid 1001 -- docker run -u 1000 -m 1g --cpus 1 --pids-limit 9 registry.example.com/redis", 0, "allowed")
}
