package policy

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"
)

const rememberedVerdicts = 1024

// verdictOn returns what allow, deny, ask and redact say. It remembers no denial or ask, since their texts can be of any size.
func (p *Policy) verdictOn(ctx context.Context, input any, deadline time.Time) (d Decision, err error) {
	operation := operationOf(input)
	selected := p.selectionFor(operation)
	key, memorable := digestOf(operation, input, selected)
	known := false
	if memorable {
		d, known = p.verdicts.Get(key)
	}
	if !known {
		if d, err = p.evalVerdict(ctx, input, selected, deadline); err != nil {
			return d, err
		}
		if memorable && len(d.Violations)+len(d.Asks) == 0 {
			p.verdicts.Add(key, d)
		}
	}
	d.Redact = slices.Clone(d.Redact)
	return d, ctx.Err()
}

// digest is the cache key for the selected part of an input, which may be large and contain secrets.
type digest [sha256.Size]byte

// cacheKeyEncoder serializes everything that toTerm would read, at a fraction of its cost. Each part is written with
// its kind and length, so two inputs get the same encoding only if they convert to the same term.
type cacheKeyEncoder struct{ text []byte }

var cacheKeyEncoders = sync.Pool{New: func() any { return new(cacheKeyEncoder) }}

// digestOf reports false for an input with a part that converts by a method of its own, or not at all.
func digestOf(operation string, input any, selected *selection) (digest, bool) {
	s := cacheKeyEncoders.Get().(*cacheKeyEncoder)
	defer cacheKeyEncoders.Put(s)
	s.text = s.text[:0]
	s.word(operation) // It says what is selected.
	ok := s.value(reflect.ValueOf(input), selected)
	return sha256.Sum256(s.text), ok
}

func (s *cacheKeyEncoder) number(n uint64) { s.text = binary.AppendUvarint(s.text, n) }

func (s *cacheKeyEncoder) word(text string) {
	s.number(uint64(len(text)))
	s.text = append(s.text, text...)
}

func (s *cacheKeyEncoder) value(v reflect.Value, selected *selection) bool {
	if isNull(v) {
		s.number(uint64(reflect.Invalid))
		return true
	}
	if convertsItself(v.Type()) {
		return false
	}
	kind := v.Kind()
	switch s.number(uint64(kind)); {
	case kind == reflect.Bool && v.Bool():
		s.number(1)
	case kind == reflect.Bool:
		s.number(0)
	case kind == reflect.String:
		s.word(v.String())
	case v.CanInt():
		s.number(uint64(v.Int()))
	case v.CanUint():
		s.number(v.Uint())
	case v.CanFloat():
		s.number(math.Float64bits(v.Float()))
	case kind == reflect.Pointer, kind == reflect.Interface:
		return s.value(v.Elem(), selected)
	case kind == reflect.Slice, kind == reflect.Array:
		return s.list(v)
	case kind == reflect.Map && v.Type().Key().Kind() == reflect.String:
		return s.entries(v, selected)
	case kind == reflect.Struct:
		return s.fields(v, selected)
	default:
		return false
	}
	return true
}

func (s *cacheKeyEncoder) list(v reflect.Value) bool {
	s.number(uint64(v.Len()))
	for i := range v.Len() {
		if !s.value(v.Index(i), everything) {
			return false
		}
	}
	return true
}

func (s *cacheKeyEncoder) entries(v reflect.Value, selected *selection) bool {
	keys := slices.DeleteFunc(v.MapKeys(), func(key reflect.Value) bool { return selected.member(key.String()) == nil })
	slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
	s.number(uint64(len(keys)))
	for _, key := range keys {
		if s.word(key.String()); !s.value(v.MapIndex(key), selected.member(key.String())) {
			return false
		}
	}
	return true
}

func (s *cacheKeyEncoder) fields(v reflect.Value, selected *selection) bool {
	shape := shapeOf(v.Type())
	s.number(shape.id)
	for i := range shape.fields {
		if part := selected.member(shape.fields[i].Key); part != nil {
			if field, err := v.FieldByIndexErr(shape.fields[i].Index); err != nil || !s.value(field, part) {
				return false
			}
		}
	}
	return true
}
