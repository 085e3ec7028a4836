package request

import (
	"cmp"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"bulkhead/proxy/body"
	"bulkhead/proxy/route"
)

// filterValues reads both encodings, ["a"] and {"a":true}, and writes the second.
type filterValues []string

func (f *filterValues) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if decoder.PeekKind() != '{' {
		return json.UnmarshalDecode(decoder, (*[]string)(f))
	}
	var set map[string]bool
	err := json.UnmarshalDecode(decoder, &set)
	*f = slices.Collect(maps.Keys(set))
	return err
}

func (f filterValues) MarshalJSONTo(encoder *jsontext.Encoder) error {
	err := encoder.WriteToken(jsontext.BeginObject)
	for _, value := range distinct(slices.Clone(f)) {
		err = cmp.Or(err, encoder.WriteToken(jsontext.String(value)), encoder.WriteToken(jsontext.True))
	}
	return cmp.Or(err, encoder.WriteToken(jsontext.EndObject))
}

func distinct(values []string) []string {
	slices.Sort(values)
	return slices.Compact(values)
}

func parseFilters(data []byte) (route.Filters, error) {
	var given map[string]filterValues
	err := body.Decode(data, &given, route.Newest)
	filters := make(route.Filters, len(given))
	for name, values := range given {
		filters[name] = distinct(values)
	}
	return filters, err
}

func encodeJSON(value any) ([]byte, error) {
	filters, ok := value.(route.Filters)
	if !ok {
		return body.Encode(value)
	}
	sets := make(map[string]filterValues, len(filters))
	for name, values := range filters {
		sets[name] = values
	}
	return body.Encode(sets)
}
