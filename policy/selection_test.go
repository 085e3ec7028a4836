package policy

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
)

type sample struct {
	Operation string            `json:"operation"`
	Name      string            `json:"name"`
	Caller    sampleCaller      `json:"caller"`
	Params    map[string]any    `json:"params"`
	Body      any               `json:"body"`
	Tags      []sampleCaller    `json:"tags"`
	Labels    map[string]string `json:"labels"`
}

type sampleCaller struct {
	UID    uint32 `json:"uid"`
	Tenant string `json:"tenant"`
}

// randomSample draws from few values, so that inputs that differ in one place follow each other.
func randomSample(random *rand.Rand) sample {
	word := func() string { return []string{"", "a", "b"}[random.IntN(3)] }
	caller := func() sampleCaller { return sampleCaller{random.Uint32N(2), word()} }
	bodies := []any{nil, struct{}{}, struct{ A string }{word()}, struct{ B string }{word()}, &struct{ A, B string }{word(), word()}, word()}
	return sample{
		Operation: []string{"SystemPing", "SystemInfo", "ImageList"}[random.IntN(3)], Name: word(), Caller: caller(),
		Params: map[string]any{word(): word(), word(): random.IntN(2) == 0}, Body: bodies[random.IntN(len(bodies))],
		Tags: []sampleCaller{caller(), caller()}[:random.IntN(3)], Labels: map[string]string{word(): word()},
	}
}

// loadUnchecked does without the input's schema, which a sample does not have.
func loadUnchecked(t *testing.T, rules string) *Policy {
	t.Helper()
	path := filepath.Join(t.TempDir(), "p.rego")
	if err := os.WriteFile(path, []byte("package bulkhead.docker\nallow := true\n"+rules), 0o600); err != nil {
		t.Fatal(err)
	}
	files, err := readSource(Source{Package: Docker, Preset: "none", Paths: []string{path}})
	if err != nil {
		t.Fatal(err)
	}
	files.schemas = nil
	p, err := compile(t.Context(), Source{}, files)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// Each reaches the input by another way that the selection has to see.
var waysToRead = []string{
	`deny contains "x" if input.name == "a"`,
	`deny contains "x" if not input.params.a`,
	`deny contains input.caller.tenant if input.body.A == "a"`,
	`deny contains "x" if count(input.body) == 1`,
	`deny contains "x" if input.labels[input.name] == "a"`,
	`deny contains "x" if input.tags[input.caller.uid].tenant == "a"`,
	`deny contains "x" if input[_].tenant == "a"`,
	`deny contains "x" if { walk(input, [_, "b"]) }`,
	`deny contains "x" if object.get(input, ["caller", "uid"], 0) == 1`,
	`deny contains "x" if { every tag in input.tags { tag.tenant == input.name } }`,
	`deny contains "x" if count({key | input.params[key] == input.name}) > 0`,
	`deny contains "x" if $"{input.name}{input.caller.tenant}" == "ab"`,
	"import input.caller as who\n" + `deny contains "x" if who.uid == 1`,
	`who := input.caller` + "\n" + `deny contains "x" if who.uid == 1`,
	`is(x) if x == input.name` + "\n" + `deny contains "x" if is(input.caller.tenant)`,
	`p[input.name].q := input.caller.uid` + "\n" + `deny contains "x" if p.a.q == 1`,
	`p.q := input.name` + "\n" + `p.r := input.caller.tenant` + "\n" + `deny contains "x" if p[_] == "a"`,
	`v := "a" if { input.operation == "SystemPing" } else := input.name` + "\n" + `deny contains "x" if v == "b"`,
	`default v := "b"` + "\n" + `v := input.name if input.operation == "SystemPing"` + "\n" + `deny contains "x" if v == "b"`,
	`deny contains "x" if { input.operation == "SystemPing"; input.name == "a" }`,
	`deny contains "x" if { "SystemPing" = input.operation; input.name == "a" }`,
	`deny contains "x" if { input.operation != "SystemPing"; input.name == "a" }`,
	`deny contains "x" if { not input.operation == "SystemPing"; input.name == "a" }`,
	`deny contains "x" if { input.operation in {"SystemPing", "ImageList"}; input.name == "a" }`,
	`deny contains "x" if { not input.operation in {"SystemPing"}; input.name == "a" }`,
	`deny contains "x" if { input.operation in ["SystemPing", concat("", ["Image", "List"])]; input.name == "a" }`,
	`deny contains "x" if { op := input.operation; op == "SystemPing"; input.name == "a" }`,
	`deny contains "x" if { input.operation == input.operation; input.name == "a" }`,
	`deny contains "x" if { same := input.operation == "SystemPing"; not same; input.name == "a" }`,
	`deny contains "x" if { to_number(input.name) == 1; startswith(input.operation, "Image") }` + "\n" + `deny contains "y" if input.caller.uid == 1`,
	`p if { input.operation == "Other"; input.name == "a" }` + "\n" + `deny contains "x" if p with input.operation as "Other"`,
	`deny contains "x" if input.name == "a"` + "\n" + `waive contains "custom" if input.caller.uid == 1`,
	`redact contains "env" if input.caller.uid == 1`,
	`all := input` + "\n" + `deny contains "x" if all.name == "a"`,
	`p[["a"]].q := input.name` + "\n" + `p[key].r := 1 if some key in ["b"]` + "\n" + `deny contains "x" if p[["a"]].q == "a"`,
	`p[1].q := input.name` + "\n" + `p[key].r := 1 if some key in ["b"]` + "\n" + `deny contains "x" if p[1.0].q == "a"`,
	`p.a.q := input.name` + "\n" + `p.b.q := input.body.A` + "\n" + `deny contains "x" if data.bulkhead.docker.p[input.caller.tenant].q == "a"`,
	`deny contains "x" if [input.name, input.caller.tenant][input.caller.uid] == "a"`,
	`default f(_) := "a"` + "\n" + `f(op) := input.name if { op = input.operation; op == "SystemPing" } else := input.body.A` + "\n" + `deny contains "x" if f("SystemPing") == "a"`,
	"import future.keywords.or\n" + `deny contains "x" if { input.operation == "SystemPing" or input.caller.uid == 1; input.name == "a" }`,
	"import future.keywords.not\n" + `deny contains "x" if { not input.operation in {"SystemPing"}; not { input.name == "a" } }`,
}

// A converted input is neither narrowed nor remembered, so it gets OPA's plain verdict.
func TestShortcutsChangeNoVerdict(t *testing.T) {
	for _, rules := range waysToRead {
		p, random, verdicts := loadUnchecked(t, rules), rand.New(rand.NewPCG(1, 2)), map[string]bool{}
		for range 400 {
			input := randomSample(random)
			whole, err := Value(input)
			if err != nil {
				t.Fatal(err)
			}
			remembered := p.verdicts.Len()
			want := p.Decide(t.Context(), whole)
			if p.verdicts.Len() != remembered {
				t.Fatal("the plain verdict was remembered")
			}
			if diff := cmp.Diff(want, p.Decide(t.Context(), &input)); diff != "" {
				t.Fatalf("%s\non %s:\n%s", rules, whole, diff)
			}
			verdicts[fmt.Sprint(want)] = true
		}
		if len(verdicts) < 2 {
			t.Errorf("%s: every input got the same verdict, which shows nothing: %v", rules, verdicts)
		}
	}
}

func TestRulesOfOtherOperationsReadNothing(t *testing.T) {
	p := loadUnchecked(t, `deny contains "x" if { input.operation == "ImageList"; input.name == "a" }
		deny contains "y" if { input.operation in {"ImageList", "SystemInfo"}; input.caller.uid == 1 }`)
	for operation, want := range map[string][2]bool{"SystemPing": {}, "SystemInfo": {false, true}, "ImageList": {true, true}, "": {true, true}} {
		if got := [2]bool{p.ReadsFor(operation, "name"), p.ReadsFor(operation, "caller")}; got != want {
			t.Errorf("%q: got %v, want %v", operation, got, want)
		}
	}
	for n := range 10 {
		p.Decide(t.Context(), sample{Operation: "SystemPing", Name: fmt.Sprint(n)})
	}
	if p.verdicts.Len() != 1 {
		t.Errorf("pings that differ in what no rule reads left %d verdicts", p.verdicts.Len())
	}
}

func TestOneDigestIsOneInput(t *testing.T) {
	type a struct{ A, B string }
	type b struct{ B, A string }
	one := 1
	seen := map[digest]any{}
	for _, input := range []any{
		nil, "", 0, 1, -1, uint(1), 1.5, true, false, &one, "1", a{"x", ""}, a{"", "x"}, b{"x", ""}, a{"\x00", ""}, a{},
		[]string{}, []string{""}, []string{"", ""}, []string{"a", "b"}, []string{"ab"}, [][]string{{"a"}, {}}, [][]string{{}, {"a"}},
		map[string]any{}, map[string]any{"": nil}, map[string]any{"a": "b"}, map[string]any{"ab": ""}, map[string]any{"a": map[string]any{}},
		[]any{nil, 1}, []any{1, nil}, []*int{nil}, []*int{new(0)},
	} {
		key, memorable := digestOf("", input, everything)
		if other, taken := seen[key]; taken || !memorable {
			t.Errorf("%#v and %#v have one digest, or none", input, other)
		}
		seen[key] = input
	}
}
