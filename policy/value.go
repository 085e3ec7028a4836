package policy

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"
)

// Value converts Go data to a policy input, naming struct fields by their json tags.
//
// Unlike JSON encoding it ignores omitempty and omitzero, and makes nil slices and maps empty
// ones: a rule that reads a missing field is undefined, and an undefined deny rule lets the call
// through. Only a nil pointer or interface is null. The tag `policy:"-"` keeps a field out.
func Value(data any) (ast.Value, error) {
	term, err := toTerm(reflect.ValueOf(data))
	if err != nil {
		return nil, fmt.Errorf("convert the input: %w", err)
	}
	return term.Value, nil
}

// Field is a struct field as a policy sees it.
type Field struct {
	reflect.StructField
	// Key is the name under which the field appears.
	Key  string
	term *ast.Term
}

var fieldCache sync.Map // reflect.Type to []Field

// Fields lists what Value emits for a struct type.
func Fields(t reflect.Type) []Field {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.([]Field)
	}
	var fields []Field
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
	fieldCache.Store(t, fields)
	return fields
}

var (
	emptyArray  = ast.ArrayTerm()
	emptyObject = ast.ObjectTerm()
	null        = ast.NullTerm()
)

func toTerm(v reflect.Value) (*ast.Term, error) {
	if !v.IsValid() || (v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface) && v.IsNil() {
		return null, nil
	}
	if v.Type().NumMethod() > 0 {
		switch own := v.Interface().(type) {
		case ast.Value:
			return ast.NewTerm(own), nil
		case json.Marshaler, encoding.TextMarshaler:
			value, err := ast.InterfaceToValue(own)
			return ast.NewTerm(value), err
		}
	}
	switch kind := v.Kind(); {
	case kind == reflect.Bool:
		return ast.InternedTerm(v.Bool()), nil
	case kind == reflect.String:
		return ast.InternedTerm(v.String()), nil
	case v.CanInt():
		return ast.InternedTerm(v.Int()), nil
	case v.CanUint():
		return ast.NumberTerm(json.Number(strconv.FormatUint(v.Uint(), 10))), nil
	case v.CanFloat():
		return ast.FloatNumberTerm(v.Float()), nil
	case kind == reflect.Pointer, kind == reflect.Interface:
		return toTerm(v.Elem())
	case kind == reflect.Slice, kind == reflect.Array:
		return listTerm(v)
	case kind == reflect.Map && v.Type().Key().Kind() == reflect.String:
		return mapTerm(v)
	case kind == reflect.Struct:
		return structTerm(v)
	}
	return nil, fmt.Errorf("a policy cannot read a %s", v.Type())
}

func listTerm(v reflect.Value) (_ *ast.Term, err error) {
	if v.Len() == 0 {
		return emptyArray, nil
	}
	items := make([]*ast.Term, v.Len())
	for i := range items {
		if items[i], err = toTerm(v.Index(i)); err != nil {
			return nil, err
		}
	}
	return ast.ArrayTerm(items...), nil
}

func mapTerm(v reflect.Value) (*ast.Term, error) {
	if v.Len() == 0 {
		return emptyObject, nil
	}
	items := make([][2]*ast.Term, 0, v.Len())
	for key, element := range v.Seq2() {
		value, err := toTerm(element)
		if err != nil {
			return nil, err
		}
		items = append(items, ast.Item(ast.StringTerm(key.String()), value))
	}
	return ast.ObjectTerm(items...), nil
}

func structTerm(v reflect.Value) (*ast.Term, error) {
	fields := Fields(v.Type())
	items := make([][2]*ast.Term, len(fields))
	for i := range fields {
		field, err := v.FieldByIndexErr(fields[i].Index)
		if err != nil {
			return nil, err
		}
		value, err := toTerm(field)
		if err != nil {
			return nil, err
		}
		items[i] = ast.Item(fields[i].term, value)
	}
	return ast.ObjectTerm(items...), nil
}
