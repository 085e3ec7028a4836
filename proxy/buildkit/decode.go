package buildkit

import (
	"net/http"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"bulkhead/proxy/refusal"
)

const maxDepth = 32

func overLimit(format string, args ...any) *refusal.Error {
	return refusal.New(http.StatusRequestEntityTooLarge, "limit", format, args...)
}

// decoder bounds the fields in all the messages that it decodes.
type decoder struct{ fields int }

// decode drops the fields that the message's type lacks, since the daemon's version of it might have them.
func (d *decoder) decode(data []byte, into proto.Message) error {
	kind := into.ProtoReflect().Descriptor()
	if d.count(data, kind, 0); d.fields > maxFields {
		return overLimit("a %s is over the limit of %d fields", kind.Name(), maxFields)
	}
	if (proto.UnmarshalOptions{DiscardUnknown: true, RecursionLimit: maxDepth}).Unmarshal(data, into) != nil {
		return refusal.Malformed("the message is not a valid %s", kind.FullName())
	}
	return nil
}

// count leaves it to Unmarshal to refuse what is broken or too deep.
func (d *decoder) count(data []byte, kind protoreflect.MessageDescriptor, depth int) {
	for len(data) > 0 && d.fields <= maxFields && depth <= maxDepth {
		number, wireType, tagSize := protowire.ConsumeTag(data)
		if tagSize < 0 {
			return
		}
		size := protowire.ConsumeFieldValue(number, wireType, data[tagSize:])
		if size < 0 {
			return
		}
		d.fields++
		if field := kind.Fields().ByNumber(number); field != nil && field.Message() != nil && wireType == protowire.BytesType {
			inner, _ := protowire.ConsumeBytes(data[tagSize:])
			d.count(inner, field.Message(), depth+1)
		}
		data = data[tagSize+size:]
	}
}
