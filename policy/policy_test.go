package policy_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"bulkhead/policy"
)

const header = "package bulkhead.docker\n"

func folder(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "my policy")
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func loadFiles(t *testing.T, files map[string]string) (*policy.Policy, error) {
	t.Helper()
	return policy.Load(t.Context(), policy.Source{Package: policy.Docker, Preset: "none", Paths: []string{folder(t, files)}})
}

func load(t *testing.T, rules string) *policy.Policy {
	t.Helper()
	p, err := loadFiles(t, map[string]string{"p.rego": header + rules})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

var ping = map[string]string{"operation": "SystemPing"}

func rulesOf(violations []policy.Violation) string {
	var rules []string
	for _, v := range violations {
		rules = append(rules, v.Rule)
	}
	return strings.Join(rules, " ")
}

func TestDecide(t *testing.T) {
	const allow = "allow := true\n"
	const denyA = `deny contains {"rule": "a", "message": "m"}` + "\n"
	for name, c := range map[string]struct{ rules, broken, waived string }{
		"allowed":            {rules: allow},
		"silence":            {"", "not-allowed", ""},
		"allow is false":     {"allow := false", "not-allowed", ""},
		"own reason":         {`unmatched := {"rule": "closed", "message": "m"}`, "closed", ""},
		"string denial":      {allow + `deny contains "no"`, "custom", ""},
		"every denial":       {allow + denyA + `deny contains {"rule": "b", "message": "m"}`, "a b", ""},
		"waived":             {allow + denyA + `waive contains "a"`, "", "a"},
		"waiver of another":  {allow + denyA + `waive contains "b"`, "a", ""},
		"waiver is no allow": {denyA + `waive contains "a"` + "\n" + `waive contains "not-allowed"`, "not-allowed", "a"},
		"allow's type":       {`allow := "yes"`, "policy-error", ""},
		"deny's type":        {allow + "deny := true", "policy-error", ""},
		"deny as an object":  {allow + `deny["no"] if input.operation == "x"`, "policy-error", ""},
		"denial's type":      {allow + "deny contains 1", "policy-error", ""},
		"waiver's type":      {allow + denyA + `waive := "a"`, "policy-error", ""},
		"failing built-in":   {allow + `deny contains "no" if to_number(input.operation) > 1`, "policy-error", ""},
		"conflict":           {allow + `allow := false if input.operation`, "policy-error", ""},
		"time-out": {allow + `deny contains "no" if {
			some a in numbers.range(1, 100000); some b in numbers.range(1, 100000); a + b < 0 }`, "policy-error", ""},
	} {
		t.Run(name, func(t *testing.T) {
			d := load(t, c.rules).Decide(t.Context(), ping)
			if d.Allowed != (c.broken == "") || rulesOf(d.Violations) != c.broken || rulesOf(d.Waived) != c.waived || d.PolicyHash == "" {
				t.Errorf("got %+v, want broken %q and waived %q", d, c.broken, c.waived)
			}
			if !d.Allowed && strings.Contains(d.Violations[0].Message, "SystemPing") {
				t.Errorf("the message quotes the input: %s", d.Violations[0].Message)
			}
		})
	}
}

func TestNilPolicyRefuses(t *testing.T) {
	var p *policy.Policy
	if d := p.Decide(t.Context(), ping); d.Allowed || len(d.Violations) != 1 {
		t.Errorf("got %+v", d)
	}
}

func TestLoadRefuses(t *testing.T) {
	for want, text := range map[string]string{
		"p.rego:2":           header + "allow if {{",
		"http.send":          header + `allow if http.send({})`,
		"net.lookup_ip_addr": header + `allow if net.lookup_ip_addr("a")`,
		"opa.runtime":        header + `allow if opa.runtime()`,
		"json.match_schema":  header + `allow if json.match_schema({}, {})`,
		"time.now_ns":        header + `allow if time.now_ns()`,
		"bulkhead.dokcer":    "package bulkhead.dokcer",
		"bulkhead.presets":   "package bulkhead.presets.none\nallow := true",
		"no .rego file in":   "package docker",
	} {
		if _, err := loadFiles(t, map[string]string{"p.rego": text}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	for want, src := range map[string]policy.Source{
		"unknown preset":  {Package: policy.Docker, Preset: "frok"},
		"unknown package": {Package: "docker", Preset: "none"},
		"no such file":    {Package: policy.Docker, Preset: "none", Paths: []string{filepath.Join(t.TempDir(), "gone")}},
		"no .rego file":   {Package: policy.Docker, Preset: "none", Paths: []string{t.TempDir()}},
	} {
		if _, err := policy.Load(t.Context(), src); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestEveryPresetLoads(t *testing.T) {
	for _, pkg := range []string{policy.Docker, policy.Repo} {
		for _, preset := range policy.Presets(pkg) {
			if _, err := policy.Load(t.Context(), policy.Source{Package: pkg, Preset: preset}); err != nil {
				t.Errorf("%s: %v", preset, err)
			}
		}
	}
}

func TestFolderWithLibrariesDataAndOtherPackages(t *testing.T) {
	p, err := loadFiles(t, map[string]string{
		"p.rego":      "\ufeffpackage bulkhead.docker\r\nimport data.lib\r\nallow if lib.open\r\n",
		"lib.rego":    "package lib\nopen if input.operation in data.open",
		"data.json":   `{"open": ["SystemPing"]}`,
		"repo.rego":   "package bulkhead.repo\ndeny contains \"no\" if input.of_another_schema",
		"p_test.rego": header + `deny contains "a test's rule"`,
	})
	if err != nil {
		t.Fatal(err)
	}
	if d := p.Decide(t.Context(), ping); !d.Allowed {
		t.Errorf("got %+v", d)
	}
	if d := p.Decide(t.Context(), map[string]string{"operation": "SystemInfo"}); d.Allowed {
		t.Error("an operation outside the data was allowed")
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const rules = header + "deny contains data.reason if {\n\tinput.operation == `SystemPing`\n}\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(rules)
	if err != nil {
		t.Fatal(err)
	}
	saved := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
	for name, files := range map[string]map[string]string{
		"clean":      {"deny.rego": rules, "data.json": `{"reason": "no"}`},
		"Notepad":    {"my rules.rego": saved(rules), "data.json": saved("{\n\"reason\": \"no\"}\n")},
		"upper case": {"DENY.REGO": rules, "data.yaml": saved("reason: 'no'\n"), "DENY_TEST.REGO": header + `deny contains "a test's"`},
		"PowerShell": {"deny.rego": utf16, "data.json": `{"reason": "no"}`},
	} {
		files["allow.rego"] = header + "allow := true"
		p, err := loadFiles(t, files)
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if d := p.Decide(t.Context(), ping); len(d.Violations) != 1 || d.Violations[0].Message != "no" {
			t.Errorf("%s: got %+v", name, d)
		}
	}
	if _, err := loadFiles(t, map[string]string{"deny.rego": rules, "data.JSON": "{}"}); err == nil || !strings.Contains(err.Error(), "lower case") {
		t.Errorf("data.JSON: got %v", err)
	}
}

func TestHashFollowsTheRules(t *testing.T) {
	if load(t, "allow := true").Hash() != load(t, "# comment\nallow  :=  true").Hash() {
		t.Error("layout changed the hash")
	}
	if load(t, "allow := true").Hash() == load(t, "allow := false").Hash() {
		t.Error("different rules have one hash")
	}
}

func TestReads(t *testing.T) {
	for rules, want := range map[string]bool{
		`allow if input.operation == "x"`:               false,
		`allow if input.target.name == "x"`:             true,
		"import input.target\nallow if target.name":     true,
		`allow if object.get(input, "target", false)`:   true,
		`allow if { some key; input[key].name == "x" }`: true,
		`allow if { all := input; all.target }`:         true,
	} {
		if got := load(t, rules).Reads("target"); got != want {
			t.Errorf("%s: got %v", rules, got)
		}
	}
}

func TestPatch(t *testing.T) {
	patch, err := load(t, `patch contains {"a": {"x": 1, "y": 2}}
		patch contains {"a": {"x": 1, "z": 9007199254740993}}`).Patch(t.Context(), ping)
	if want := `{"a":{"x":1,"y":2,"z":9007199254740993}}`; err != nil || string(patch) != want {
		t.Errorf("got %s, %v; want %s", patch, err, want)
	}
	for _, rules := range []string{`patch contains {"a": 1}` + "\n" + `patch contains {"a": 2}`, `patch contains 1`, `patch := {"a": 1}`} {
		if patch, err := load(t, rules).Patch(t.Context(), ping); err == nil {
			t.Errorf("%s: got %s", rules, patch)
		}
	}
}

func TestValueEmitsEveryField(t *testing.T) {
	type inner struct{ N uint64 }
	value, err := policy.Value(struct {
		inner
		List   []string `json:"list,omitempty"`
		Map    map[string]int
		Absent *[]string
		When   time.Time
		Secret string `policy:"-"`
	}{inner: inner{1 << 63}, Secret: "s"})
	if err != nil {
		t.Fatal(err)
	}
	want := `{"Absent": null, "Map": {}, "N": 9223372036854775808, "When": "0001-01-01T00:00:00Z", "list": []}`
	if diff := cmp.Diff(want, value.String()); diff != "" {
		t.Error(diff)
	}
}
