package body

import (
	"bytes"
	"errors"
	"io"
	"reflect"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"bulkhead/proxy/refusal"
)

// The limits on a JSON body.
const (
	MaxSize  = 4 << 20
	MaxDepth = 64
	// MaxTokens is enough to publish 20,000 ports. Each can take a hundred times its size as policy input.
	MaxTokens = 250_000
	// MaxMounts is lower, as a mount takes the most.
	MaxMounts = 2000
)

var (
	foldCase  = json.JoinOptions(json.MatchCaseInsensitiveNames(true), jsonv1.MatchCaseSensitiveDelimiter(true))
	canonical = json.JoinOptions(json.OmitZeroStructFields(true), json.Deterministic(true))
)

// Decode merges JSON into the value that into points to, as API version 1.minor reads it, and
// puts the result in canonical form. As in the daemon, names match in any case and unknown
// members are dropped. Duplicate names and trailing data are refused.
func Decode(data []byte, into any, minor int) error { return reading{minor: minor}.decode(data, into) }

// Patch is Decode for a policy's JSON, in which an unknown member is a mistake.
func Patch(data []byte, into any, minor int) error {
	return reading{minor: minor, strict: true}.decode(data, into)
}

func (r reading) decode(data []byte, into any) error {
	if opaque, ok := into.(*Opaque); ok {
		into = &opaque.JSON
	}
	if len(bytes.TrimSpace(data)) > 0 {
		if err := checkDepth(data); err != nil {
			return err
		}
		if err := json.Unmarshal(data, into, foldCase); err != nil {
			return explain(err)
		}
	}
	switch b := into.(type) {
	case *ContainerCreate:
		if len(b.Unknown) > 0 && r.minor < nestedHostConfigOnly && !r.strict {
			if err := b.readTopLevelHostConfig(); err != nil {
				return err
			}
		}
	case *NetworkCreate:
		if r.minor < optionalIPv4 && b.EnableIPv4 != nil && *b.EnableIPv4 {
			b.EnableIPv4 = nil
		}
	}
	if err := r.sweep(reflect.ValueOf(into)); err != nil {
		return err
	}
	if create, ok := into.(*ContainerCreate); ok {
		if host := create.HostConfig; host != nil && len(host.Binds)+len(host.Mounts) > MaxMounts {
			return refusal.Malformed("the container has more than the limit of %d mounts", MaxMounts)
		}
		return create.normalize()
	}
	return nil
}

// Encode returns the JSON that the daemon gets for a decoded value.
func Encode(value any) ([]byte, error) {
	if opaque, ok := value.(*Opaque); ok {
		return opaque.JSON, nil
	}
	return json.Marshal(value, canonical)
}

func checkDepth(data []byte) error {
	if bytes.Count(data, []byte("{"))+bytes.Count(data, []byte("[")) <= MaxDepth && len(data) <= MaxTokens {
		return nil
	}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data))
	for tokens := 0; decoder.StackDepth() <= MaxDepth; tokens++ {
		if tokens > MaxTokens {
			return refusal.Malformed("the JSON has more than the limit of %d tokens", MaxTokens)
		}
		if _, err := decoder.ReadToken(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return explain(err)
		}
	}
	return refusal.Malformed("the JSON is nested deeper than the limit of %d", MaxDepth)
}

// explain says where the JSON is wrong. The library's own text may quote a secret value.
func explain(err error) error {
	if semantic, ok := errors.AsType[*json.SemanticError](err); ok {
		return refusal.Malformed("the JSON value at %.200q has the wrong type or is out of range", semantic.JSONPointer)
	}
	if syntactic, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		if errors.Is(err, jsontext.ErrDuplicateName) {
			return refusal.Malformed("the JSON gives %.200q twice", syntactic.JSONPointer)
		}
		return refusal.Malformed("the JSON is invalid at byte %d", syntactic.ByteOffset)
	}
	return refusal.Malformed("the JSON is invalid")
}

// Strings is a list that may be written as one bare string, as older daemons accept.
type Strings []string

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (s *Strings) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if decoder.PeekKind() != '"' {
		return json.UnmarshalDecode(decoder, (*[]string)(s))
	}
	*s = Strings{""}
	return json.UnmarshalDecode(decoder, &(*s)[0])
}
