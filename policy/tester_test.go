package policy_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"bulkhead/policy"
	"bulkhead/policy/recording"
)

func folderWith(t *testing.T, rules, tests string) []string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range map[string]string{"p.rego": rules, "p_test.rego": "package p_test\nimport data.bulkhead.docker\n" + tests} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return []string{dir}
}

func TestCheck(t *testing.T) {
	const docker = "package bulkhead.docker\ndeny contains \"no\" if "
	for rules, want := range map[string]string{
		docker + `input.operation in {"ContainerCreate"}`:            "",
		docker + `input.operation in {"ContainerCreat"}`:             `p.rego:2: no operation is named "ContainerCreat"`,
		docker + `not "Ping" == input.operation`:                     `p.rego:2: no operation is named "Ping"`,
		docker + `input.body.HostConfig.Privilege`:                   "p.rego:2: rego_type_error: undefined ref",
		docker + `http.send({})`:                                     "undefined function http.send",
		"package bulkhead.repo\ndeny contains \"no\" if input.caler": "p.rego:2: rego_type_error: undefined ref",
	} {
		err := policy.Check(t.Context(), "none", folderWith(t, rules, ""))
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s\n got %v\nwant %s", rules, err, want)
		}
	}
}

func TestRunTests(t *testing.T) {
	const rules = `package bulkhead.docker
deny contains "big" if to_number(input.name) > 1
deny contains "never tested" if input.changes`
	paths := folderWith(t, rules, `test_holds if docker.deny == {"big"} with input.name as "2"
test_wrong if docker.deny == {"big"} with input.name as "0"
test_builtin_error if docker.deny == set() with input.name as "x"
test_preset if data.bulkhead.presets.read_only.allow with input.operation as "SystemPing"
todo_test_later if false`)
	report, err := policy.RunTests(t.Context(), paths)
	if err != nil {
		t.Fatal(err)
	}
	var outcomes []string
	for _, test := range report.Tests {
		outcomes = append(outcomes, test.Outcome)
	}
	if diff := cmp.Diff([]string{"pass", "fail", "fail", "pass", "skip"}, outcomes); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([]string{filepath.Join(paths[0], "p.rego:3")}, report.NotCovered); diff != "" || report.Coverage != 50 {
		t.Errorf("coverage is %g\n%s", report.Coverage, diff)
	}
	if _, err := policy.RunTests(t.Context(), folderWith(t, rules, "test_clock if time.now_ns() > 0")); err == nil {
		t.Error("a test could read the clock")
	}
}

func TestToolsOnAuthzPolicies(t *testing.T) {
	paths := []string{folder(t, map[string]string{
		"authz.rego": "package docker.authz\nallow { not deny }\ndeny { count(input.BindMounts) > 0 }\ndeny { re_match(`/info$`, input.Path) }",
		"authz_test.rego": `package docker.authz
			test_no_binds { allow with input as {"BindMounts": null} }
			test_wrong { allow with input as {"Path": "/info"} }`,
	})}
	report, err := policy.RunTests(t.Context(), paths)
	if err != nil || len(report.Tests) != 2 || report.Tests[0].Outcome != "pass" || report.Tests[1].Outcome != "fail" {
		t.Errorf("got %+v, %v", report, err)
	}
	p, err := policy.Load(t.Context(), policy.Source{Package: policy.Docker, Preset: "none", Paths: paths})
	if err != nil {
		t.Fatal(err)
	}
	err = recording.Replay(t.Context(), strings.NewReader(`{"version":1,"input":{}}`), p, func(v recording.Verdict) { t.Errorf("got %+v", v) })
	if err == nil || !strings.Contains(err.Error(), "--mode audit") {
		t.Errorf("replay: got %v", err)
	}
}
