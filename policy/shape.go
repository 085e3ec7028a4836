package policy

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/open-policy-agent/opa/v1/ast"
)

// Field is a struct field as a policy sees it.
type Field struct {
	reflect.StructField
	// Key is the name under which the field appears.
	Key  string
	term *ast.Term
}

// Fields lists what Value emits for a struct type.
func Fields(t reflect.Type) []Field { return shapeOf(t).fields }

// shape is what converting needs to know of a type.
type shape struct {
	id        uint64 // no other type has it
	fields    []Field
	hasMethod bool // to convert itself with
}

var (
	shapes      sync.Map // reflect.Type to *shape
	lastShapeID atomic.Uint64
)

func shapeOf(t reflect.Type) *shape {
	known, ok := shapes.Load(t)
	if !ok {
		methods := []reflect.Type{reflect.TypeFor[ast.Value](), reflect.TypeFor[json.Marshaler](), reflect.TypeFor[encoding.TextMarshaler]()}
		known, _ = shapes.LoadOrStore(t, &shape{lastShapeID.Add(1), visibleFields(t), slices.ContainsFunc(methods, t.Implements)})
	}
	return known.(*shape)
}

func convertsItself(t reflect.Type) bool { return t.NumMethod() > 0 && shapeOf(t).hasMethod }

func visibleFields(t reflect.Type) (fields []Field) {
	if t.Kind() != reflect.Struct {
		return nil
	}
	for _, field := range reflect.VisibleFields(t) {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if !field.IsExported() || key == "-" || field.Tag.Get("policy") == "-" || field.Anonymous && key == "" {
			continue
		}
		if key == "" {
			key = field.Name
		}
		fields = append(fields, Field{field, key, ast.StringTerm(key)})
	}
	return fields
}
