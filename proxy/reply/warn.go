package reply

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Warn adds to the warnings in the reply to a create.
func Warn(warnings []string) Edit {
	return Member("Warnings", Func(func(value jsontext.Value) (jsontext.Value, error) {
		var given []string
		if err := json.Unmarshal(value, &given); err != nil {
			return nil, err
		}
		return json.Marshal(append(given, warnings...))
	}))
}
