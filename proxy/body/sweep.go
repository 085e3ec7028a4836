package body

import (
	"bytes"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"bulkhead/proxy/refusal"
)

// Harmless lists the members that real clients send and the daemon ignores or overwrites. They are dropped.
var Harmless = map[reflect.Type][]string{
	reflect.TypeFor[ContainerCreate](): {"Name", "Runtime", "Platform"},
	reflect.TypeFor[ContainerExec]():   {"Container", "Detach", "Id"},
	reflect.TypeFor[ExecStart]():       {"Id", "Hijack", "Stdin"},
	reflect.TypeFor[Auth]():            {"email"},
	reflect.TypeFor[Endpoint](): {
		"EndpointID", "Gateway", "IPAddress", "IPPrefixLen", "IPv6Gateway", "GlobalIPv6Address", "GlobalIPv6PrefixLen", "DNSNames",
	},
}

// sweep empties every Rest beneath v, and applies the since tags.
func sweep(v reflect.Value, minor int) error {
	switch v.Kind() {
	case reflect.Pointer:
		return sweep(v.Elem(), minor)
	case reflect.Struct:
		return sweepStruct(v, v.Type(), minor)
	case reflect.Slice, reflect.Map:
		if !holdsStructs(v.Type()) {
			return nil
		}
		for _, element := range v.Seq2() {
			if err := sweep(element, minor); err != nil {
				return err
			}
		}
	}
	return nil
}

// sweepStruct takes the type of the whole JSON object, of which v may be an embedded part.
func sweepStruct(v reflect.Value, object reflect.Type, minor int) error {
	if v.Type() == reflect.TypeFor[Rest]() {
		return v.Addr().Interface().(*Rest).drain(object)
	}
	for _, field := range sweptFields(v.Type()) {
		value, since, drop := v.Field(field.index), field.since, field.drop
		if value.IsZero() {
			continue
		}
		var err error
		switch {
		case minor < since && (drop || value.Kind() == reflect.Map && value.Len() == 0):
			value.SetZero()
		case minor < since:
			err = refusal.Malformed("%s needs API 1.%d, and the request is for 1.%d, where Docker would ignore it", field.name, since, minor).
				WithHint("leave it out, or upgrade Docker")
		case field.embedded:
			err = sweepStruct(value, object, minor)
		default:
			err = sweep(value, minor)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

type sweptField struct {
	index, since   int
	name           string
	drop, embedded bool
}

var sweptByType sync.Map // reflect.Type to []sweptField

// sweptFields are those of a struct that have a since tag, or may hold a Rest.
func sweptFields(t reflect.Type) (fields []sweptField) {
	if known, ok := sweptByType.Load(t); ok {
		return known.([]sweptField)
	}
	for field := range t.Fields() {
		added, drop := strings.CutSuffix(field.Tag.Get("since"), ",drop")
		since, _ := strconv.Atoi(added) // No tag is version 0.
		if since > 0 || holdsStructs(field.Type) {
			fields = append(fields, sweptField{field.Index[0], since, field.Name, drop, field.Anonymous})
		}
	}
	sweptByType.Store(t, fields)
	return fields
}

func holdsStructs(t reflect.Type) bool {
	if kind := t.Kind(); kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map {
		return holdsStructs(t.Elem())
	}
	return t.Kind() == reflect.Struct && t.NumField() > 0
}

func (r *Rest) drain(object reflect.Type) error {
	for name, value := range r.Unknown {
		harmless := slices.ContainsFunc(Harmless[object], func(known string) bool { return strings.EqualFold(known, name) })
		if !harmless && !isEmpty(value) {
			return refusal.Forbidden("unknown-field", "the field %.100q of %s is not one that the proxy can judge", name, object.Name()).
				WithHint("leave it out, or upgrade Bulkhead")
		}
	}
	r.Unknown = nil
	return nil
}

func isEmpty(value jsontext.Value) bool {
	switch string(value) {
	case "null", "false", "0", `""`:
		return true
	}
	return (value.Kind() == '[' || value.Kind() == '{') && len(bytes.TrimSpace(value[1:len(value)-1])) == 0
}
