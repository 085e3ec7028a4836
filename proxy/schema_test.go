package proxy_test

import (
	"flag"
	"os"
	"reflect"
	"slices"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/require"

	"bulkhead/policy"
	"bulkhead/proxy"
	"bulkhead/proxy/route"
)

var update = flag.Bool("update", false, "rewrite the files that are made from the route table")

// golden compares a generated file with the committed one.
func golden(t *testing.T, path string, want []byte) {
	t.Helper()
	if *update {
		require.NoError(t, os.WriteFile(path, want, 0o644))
	}
	got, err := os.ReadFile(path)
	require.NoError(t, err)
	if diff := cmp.Diff(string(got), string(want)); diff != "" {
		t.Errorf("%s is out of date; run go test ./proxy -run %s -update\n%s", path, t.Name(), diff)
	}
}

type schema struct {
	Type       string             `json:"type,omitzero"`
	Enum       []string           `json:"enum,omitzero"`
	Items      *schema            `json:"items,omitzero"`
	Properties map[string]*schema `json:"properties,omitzero"`
	AnyOf      []*schema          `json:"anyOf,omitzero"`
}

func schemaOf(t reflect.Type) *schema {
	switch t.Kind() {
	case reflect.Bool:
		return &schema{Type: "boolean"}
	case reflect.String:
		return &schema{Type: "string"}
	case reflect.Slice:
		return &schema{Type: "array", Items: schemaOf(t.Elem())}
	case reflect.Map, reflect.Interface:
		return &schema{Type: "object"}
	case reflect.Pointer:
		if t.Elem().Kind() == reflect.Struct {
			return schemaOf(t.Elem())
		}
		return &schema{AnyOf: []*schema{schemaOf(t.Elem()), {Type: "null"}}}
	case reflect.Struct:
		object := &schema{Type: "object"}
		for _, field := range policy.Fields(t) {
			object.add(field.Key, schemaOf(field.Type))
		}
		return object
	}
	return &schema{Type: "integer"}
}

// add makes a property that operations disagree on a choice of their types.
func (s *schema) add(name string, property *schema) {
	if s.Properties == nil {
		s.Properties = map[string]*schema{}
	}
	old := s.Properties[name]
	same := func(other *schema) bool { return reflect.DeepEqual(other, property) }
	switch {
	case old == nil:
		s.Properties[name] = property
	case !same(old) && !slices.ContainsFunc(old.AnyOf, same):
		s.Properties[name] = &schema{AnyOf: []*schema{old, property}}
	}
}

func TestInputSchema(t *testing.T) {
	input := schemaOf(reflect.TypeFor[proxy.Input]())
	for _, r := range route.Table {
		input.Properties["operation"].Enum = append(input.Properties["operation"].Enum, r.Operation)
		for _, param := range r.Params {
			input.Properties["params"].add(param.Name, schemaOf(param.Type))
		}
		if r.Body != nil {
			for name, property := range schemaOf(r.Body).Properties {
				input.Properties["body"].add(name, property)
			}
		}
	}
	text, err := json.Marshal(input, json.Deterministic(true), jsontext.WithIndent("\t"))
	require.NoError(t, err)
	golden(t, "../rego/docker/input.schema.json", append(text, '\n'))
}
