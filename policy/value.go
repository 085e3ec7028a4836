package policy

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"

	"github.com/open-policy-agent/opa/v1/ast"
)

// Value converts Go data to a policy input, naming struct fields by their json tags.
//
// Unlike JSON encoding it ignores omitempty and omitzero, and makes nil slices and maps empty
// ones: a rule that reads a missing field is undefined, and an undefined deny rule lets the call
// through. Only a nil pointer or interface is null. The tag `policy:"-"` keeps a field out.
func Value(data any) (ast.Value, error) { return valueOf(data, everything) }

// valueOf leaves out the members of structs and maps that are not selected.
func valueOf(data any, selected *selection) (ast.Value, error) {
	term, err := toTerm(reflect.ValueOf(data), selected)
	if err != nil {
		return nil, fmt.Errorf("convert the input: %w", err)
	}
	return term.Value, nil
}

var (
	emptyArray  = ast.ArrayTerm()
	emptyObject = ast.ObjectTerm()
	null        = ast.NullTerm()
)

func isNull(v reflect.Value) bool {
	return !v.IsValid() || (v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface) && v.IsNil()
}

func toTerm(v reflect.Value, selected *selection) (*ast.Term, error) {
	if isNull(v) {
		return null, nil
	}
	if convertsItself(v.Type()) {
		value, err := ast.InterfaceToValue(v.Interface())
		return ast.NewTerm(value), err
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
		return toTerm(v.Elem(), selected)
	case kind == reflect.Slice, kind == reflect.Array:
		return listTerm(v)
	case kind == reflect.Map && v.Type().Key().Kind() == reflect.String:
		return mapTerm(v, selected)
	case kind == reflect.Struct:
		return structTerm(v, selected)
	}
	return nil, fmt.Errorf("a policy cannot read a %s", v.Type())
}

func listTerm(v reflect.Value) (_ *ast.Term, err error) {
	if v.Len() == 0 {
		return emptyArray, nil
	}
	items := make([]*ast.Term, v.Len())
	for i := range items {
		if items[i], err = toTerm(v.Index(i), everything); err != nil {
			return nil, err
		}
	}
	return ast.ArrayTerm(items...), nil
}

func mapTerm(v reflect.Value, selected *selection) (*ast.Term, error) {
	if v.Len() == 0 {
		return emptyObject, nil
	}
	items := make([][2]*ast.Term, 0, v.Len())
	for entry := v.MapRange(); entry.Next(); {
		key := entry.Key()
		part := selected.member(key.String())
		if part == nil {
			continue
		}
		value, err := toTerm(entry.Value(), part)
		if err != nil {
			return nil, err
		}
		items = append(items, ast.Item(ast.StringTerm(key.String()), value))
	}
	return ast.ObjectTerm(items...), nil
}

func structTerm(v reflect.Value, selected *selection) (*ast.Term, error) {
	fields := Fields(v.Type())
	items := make([][2]*ast.Term, 0, 96) // Enough for any body, and so on the stack.
	for i := range fields {
		part := selected.member(fields[i].Key)
		if part == nil {
			continue
		}
		field, err := v.FieldByIndexErr(fields[i].Index)
		if err != nil {
			return nil, err
		}
		value, err := toTerm(field, part)
		if err != nil {
			return nil, err
		}
		items = append(items, ast.Item(fields[i].term, value))
	}
	return ast.ObjectTerm(items...), nil
}
