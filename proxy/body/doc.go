// Package body declares the JSON bodies of the Engine API, for every version that the proxy models.
//
// Docker's own types describe one version each and lose fields that older clients send, so the
// proxy has these, which tests compare with Docker's. A field's Go name is its canonical spelling,
// in a policy's input and on the wire.
//
// The tag `since:"N"` marks a field that was added in API 1.N, after 1.40. An older daemon would silently ignore the
// field, so it is refused below that version. With ",drop", losing the field is harmless and it is dropped instead.
package body

import "github.com/go-json-experiment/json/jsontext"

// Rest collects the members of an object that no field matches. It is empty once Decode returns.
type Rest struct {
	Unknown map[string]jsontext.Value `json:",embed" policy:"-"` //nolint:staticcheck // An option of JSON v2.
}

// Opaque is a JSON body that is checked for form only, and that no policy can read.
type Opaque struct {
	JSON jsontext.Value `policy:"-"`
}
