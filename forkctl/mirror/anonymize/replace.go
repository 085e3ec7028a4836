package anonymize

import (
	"errors"
	"fmt"
	"slices"
)

const redacted = "[redacted]"

// classesOf lists what a kind fits, beside Text.
var classesOf = map[Kind][]Class{
	Hash: {Integer, UUID, Bytes}, Phone: {Integer}, Postcode: {Integer}, Date: {Day, Timestamp}, IP: {Address},
}

// blanks are the values that `clear` gives a column that cannot be NULL.
var blanks = map[Class]string{
	Text: "", Bytes: "", Integer: "0", Decimal: "0", Boolean: "0", Day: "2000-01-01", Timestamp: "2000-01-01 00:00:00",
	UUID: "00000000-0000-0000-0000-000000000000", JSON: "{}", Address: "0.0.0.0",
}

// replacer returns nil for a column that is kept.
func (k *Key) replacer(rule Rule, c *Column) (replace Replacer, err error) {
	switch {
	case rule.Kind == Keep:
		return nil, nil
	case rule.Kind == Clear && c.Array:
		return constant("{}"), nil
	case rule.Paths != nil && c.Class != JSON && c.Class != Text:
		return nil, errors.New("holds no JSON, so its rule cannot have paths")
	case rule.Paths != nil:
		replace = k.inJSON(rule.Paths, c.Length)
	case c.Class == JSON && rule.Kind != Clear:
		replace = k.inJSON(map[string]Kind{"$": rule.Kind}, 0)
	default:
		replace, err = k.scalar(rule.Kind, c)
	}
	if c.Array && err == nil {
		replace = inArray(replace)
	}
	return replace, err
}

func (k *Key) scalar(kind Kind, c *Column) (Replacer, error) {
	if kind == Redact && c.Unique && (c.Class == Text || slices.Contains(classesOf[Hash], c.Class)) {
		kind = Hash
	}
	if kind == Clear || kind == Redact {
		return blank(kind, c)
	}
	if c.Class != Text && !slices.Contains(classesOf[kind], c.Class) {
		return nil, fmt.Errorf("cannot hold a value of the kind %s", kind)
	}
	form := k.formOf(kind, c)
	return func(dst, value []byte) ([]byte, error) {
		if len(value) == 0 {
			return dst, nil
		}
		return form(dst, value), nil
	}, nil
}

func blank(kind Kind, c *Column) (Replacer, error) {
	value, known := blanks[c.Class]
	switch {
	case c.Unique:
		return nil, fmt.Errorf("is unique, so %s cannot give all its rows one value", kind)
	case c.Class == Enum:
		value = c.FirstLabel
	case !known:
		return nil, errors.New("has no blank value, so it can only be kept or, if it may be NULL, cleared")
	case kind == Redact && c.Class == Text:
		value = string(cut([]byte(redacted), 0, c.Length))
	}
	return constant(value), nil
}

func constant(value string) Replacer {
	return func(dst, _ []byte) ([]byte, error) { return append(dst, value...), nil }
}

// cut shortens what follows start to length bytes, unless that is 0. All that is cut is ASCII.
func cut(dst []byte, start, length int) []byte {
	if length == 0 {
		return dst
	}
	return dst[:min(len(dst), start+length)]
}
