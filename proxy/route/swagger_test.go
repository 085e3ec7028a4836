package route_test

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	_ "github.com/moby/moby/api/types" // The module that holds the swagger files.
	"go.yaml.in/yaml/v3"

	"bulkhead/proxy/body"
	"bulkhead/proxy/route"
)

// ignored are the members that Docker's types have and that the daemon overwrites or does not read in a request.
var ignored = map[reflect.Type][]string{
	reflect.TypeFor[body.ContainerExec](): {"Detach"},
	reflect.TypeFor[body.Auth]():          {"email"},
	reflect.TypeFor[body.Endpoint](): {
		"EndpointID", "Gateway", "IPAddress", "IPPrefixLen", "IPv6Gateway", "GlobalIPv6Address", "GlobalIPv6PrefixLen", "DNSNames",
	},
	reflect.TypeFor[body.HostConfig]():      {"DiskQuota"},
	reflect.TypeFor[body.ContainerUpdate](): {"DiskQuota"},
	reflect.TypeFor[body.Mount]():           {"ClusterOptions"},       // It has no fields.
	reflect.TypeFor[struct{}]():             {"additionalProperties"}, // A slip in old swaggers.
}

// oldestDaemon is the API version whose fields every supported daemon knows, at any version that a client names.
const oldestDaemon = 40

func isLeftOut(goType reflect.Type, name string) bool {
	return slices.Contains(body.Unsupported[goType], name) || slices.Contains(ignored[goType], name)
}

type swagger struct {
	Info  struct{ Version string }
	Paths map[string]map[string]struct {
		OperationID string `yaml:"operationId"`
		Parameters  []struct {
			Name, In, Type string
			Schema         *schema
		}
	}
	Definitions map[string]*schema
}

type schema struct {
	Ref        string    `yaml:"$ref"`
	AllOf      []*schema `yaml:"allOf"`
	Properties map[string]*schema
	Items      *schema
	Values     yaml.Node `yaml:"additionalProperties"`
}

func readSwagger(t *testing.T, file string) (s swagger) {
	t.Helper()
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/moby/moby/api").Output()
	if err != nil {
		t.Fatal(err)
	}
	text, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), file))
	if err == nil {
		err = yaml.Unmarshal(text, &s)
	}
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// comparison checks one version's swagger, and notes the first version in which each field appears.
type comparison struct {
	*testing.T
	swagger
	minor int
	added map[string]int
}

func TestTableCoversSwagger(t *testing.T) {
	added, described := map[string]int{}, map[string]bool{"Grpc": true, "BuildCancel": true} // These two are in no swagger.
	for minor := route.Oldest + 1; minor <= route.Newest; minor++ {                          // 1.24 has no swagger, and 1.25 only added to it.
		file := fmt.Sprintf("docs/v1.%d.yaml", minor)
		if minor == route.Newest {
			file = "swagger.yaml"
		}
		c := comparison{t, readSwagger(t, file), minor, added}
		if c.Info.Version != fmt.Sprint("1.", minor) || len(c.Paths) < 80 {
			t.Fatalf("%s describes %d paths of API %s; model that version and raise route.Newest", file, len(c.Paths), c.Info.Version)
		}
		for pattern, methods := range c.Paths {
			for method, operation := range methods {
				r, _ := route.Match(strings.ToUpper(method), regexp.MustCompile(`\{\w+\}`).ReplaceAllString(pattern, "x"))
				if r == nil || minor >= oldestDaemon && r.Operation != operation.OperationID { // Some were renamed.
					t.Errorf("1.%d: %s %s (%s) matches %+v", minor, method, pattern, operation.OperationID, r)
					continue
				}
				described[r.Operation] = true
				for _, p := range operation.Parameters {
					c.parameter(r, p.Name, p.In, p.Type, p.Schema)
				}
			}
		}
	}
	for _, r := range route.Table {
		if !described[r.Operation] {
			t.Errorf("%s is in no swagger", r.Operation)
		}
	}
}

func (c comparison) parameter(r *route.Route, name, in, kind string, s *schema) {
	switch in {
	case "query":
		i := slices.IndexFunc(r.Params, func(p route.Param) bool { return p.Name == name })
		if r.Operation == "GetPluginPrivileges" && name == "name" { // Old swaggers have the wrong name for remote.
			return
		}
		want := map[string]reflect.Kind{"boolean": reflect.Bool, "array": reflect.Slice}[kind]
		if i < 0 || want != reflect.Invalid && r.Params[i].Type.Kind() != want {
			c.Errorf("1.%d: %s lacks the %s parameter %s", c.minor, r.Operation, kind, name)
		}
	case "header":
		if !slices.Contains(r.Headers, name) && !strings.EqualFold(name, "Content-Type") {
			c.Errorf("1.%d: %s does not forward %s", c.minor, r.Operation, name)
		}
	case "body":
		if r.Body == nil && r.Transfer != route.Upload {
			c.Errorf("1.%d: %s takes no body", c.minor, r.Operation)
		} else if r.Body != nil && r.Body != reflect.TypeFor[body.Opaque]() {
			c.fields(r.Operation, s, r.Body, oldestDaemon)
		}
	}
}

func (c comparison) fields(where string, s *schema, goType reflect.Type, since int) {
	for goType.Kind() == reflect.Pointer || goType.Kind() == reflect.Slice || goType.Kind() == reflect.Map {
		goType = goType.Elem()
	}
	inner := slices.Concat(s.AllOf, []*schema{s.Items, c.Definitions[path.Base(s.Ref)]})
	if s.Values.Kind == yaml.MappingNode {
		inner = append(inner, &schema{})
		if err := s.Values.Decode(inner[len(inner)-1]); err != nil {
			c.Fatal(err)
		}
	}
	for _, part := range inner {
		if part != nil {
			c.fields(where, part, goType, since)
		}
	}
	for name, property := range s.Properties {
		key := where + "." + strings.ToLower(name)
		if isLeftOut(goType, name) {
			continue
		}
		field, ok := fieldByJSONName(goType, name)
		if !ok {
			c.Errorf("1.%d: %s is not classified", c.minor, key)
			continue
		}
		if c.added[key] == 0 {
			c.added[key] = max(c.minor, oldestDaemon)
		}
		tagged, _ := strconv.Atoi(strings.TrimSuffix(field.Tag.Get("since"), ",drop"))
		// The swagger of 1.40 leaves out fields of a network that every daemon has.
		untagged := strings.HasPrefix(where, "NetworkCreate") || name == "CgroupnsMode"
		if max(tagged, since) != c.added[key] && (c.added[key] != 41 || !untagged) {
			c.Errorf("%s came with 1.%d, and its tag says %d", key, c.added[key], tagged)
		}
		c.fields(key, property, field.Type, max(tagged, since))
	}
}

func fieldByJSONName(t reflect.Type, name string) (reflect.StructField, bool) {
	for _, field := range reflect.VisibleFields(t) {
		if tag := field.Tag.Get("json"); strings.EqualFold(cmp.Or(tag, field.Name), name) {
			return field, true
		}
	}
	return reflect.StructField{}, false
}
