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

// Unsupported lists the members that a daemon acts on and the types here leave out. Dropping
// one would change the request's meaning, so it is refused.
var Unsupported = map[reflect.Type][]string{
	reflect.TypeFor[HostConfig]():   {"Capabilities"},      // API 1.40 alone: it replaces the whole set.
	reflect.TypeFor[VolumeCreate](): {"ClusterVolumeSpec"}, // swarm
}

// reading holds the options for decoding one layer of JSON.
type reading struct {
	minor int
	// strict refuses every unknown member that has a value, where a client's would be dropped.
	strict bool
}

// sweep empties every Rest beneath v, and applies the since tags.
func (r reading) sweep(v reflect.Value) error {
	switch v.Kind() {
	case reflect.Pointer:
		return r.sweep(v.Elem())
	case reflect.Struct:
		return r.sweepStruct(v, v.Type())
	case reflect.Slice, reflect.Map:
		if !holdsStructs(v.Type()) {
			return nil
		}
		for _, element := range v.Seq2() {
			if err := r.sweep(element); err != nil {
				return err
			}
		}
	}
	return nil
}

// sweepStruct takes the type of the whole JSON object, of which v may be an embedded part.
func (r reading) sweepStruct(v reflect.Value, object reflect.Type) error {
	if v.Type() == reflect.TypeFor[Rest]() {
		return v.Addr().Interface().(*Rest).drain(object, r.strict)
	}
	for _, field := range sweptFields(v.Type()) {
		value, since, drop := v.Field(field.index), field.since, field.drop
		if value.IsZero() {
			continue
		}
		var err error
		switch {
		case r.minor < since && (drop || value.Kind() == reflect.Map && value.Len() == 0):
			value.SetZero()
		case r.minor < since:
			err = refusal.Malformed("%s needs API 1.%d, and the request is for 1.%d, where Docker would ignore it", field.name, since, r.minor).
				WithHint("leave it out, or upgrade Docker")
		case field.embedded:
			err = r.sweepStruct(value, object)
		default:
			err = r.sweep(value)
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

func (r *Rest) drain(object reflect.Type, strict bool) error {
	for name, value := range r.Unknown {
		if (strict || hasName(Unsupported[object], name)) && !isEmpty(value) {
			return refusal.Forbidden("unknown-field", "the field %.100q of %s is not one that the proxy can judge", name, object.Name()).
				WithHint("leave it out, or upgrade Bulkhead")
		}
	}
	r.Unknown = nil
	return nil
}

func hasName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(known string) bool { return strings.EqualFold(known, name) })
}

func isEmpty(value jsontext.Value) bool {
	switch string(value) {
	case "null", "false", "0", `""`:
		return true
	}
	return (value.Kind() == '[' || value.Kind() == '{') && len(bytes.TrimSpace(value[1:len(value)-1])) == 0
}
