// Package reply edits the daemon's JSON replies. What it does not touch keeps its bytes and its order,
// so a field from a newer daemon survives.
package reply

import (
	"bytes"
	"fmt"
	"io"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// maxSize bounds a reply that has to be held in memory to be edited.
const maxSize = 256 << 20

// Edit returns a value's replacement, or nil to remove it from its object or array.
type Edit func(jsontext.Value) (jsontext.Value, error)

// Apply edits the body of a successful reply.
func Apply(response *http.Response, edit Edit) error {
	if response.StatusCode >= http.StatusMultipleChoices {
		return nil
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, maxSize))
	if err == nil {
		data, err = edit(bytes.TrimSpace(data))
	}
	if err != nil {
		return fmt.Errorf("read the daemon's reply: %w", err)
	}
	data = append(data, '\n')
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(data)), int64(len(data))
	return nil
}

// Members edits the named members of an object. The edit under "*" takes all the others.
func Members(edits map[string]Edit) Edit {
	return func(value jsontext.Value) (jsontext.Value, error) {
		return rewrite(value, "{}", func(name string) Edit {
			if edit, ok := edits[name]; ok {
				return edit
			}
			return edits["*"]
		})
	}
}

// Member edits one member of an object.
func Member(name string, edit Edit) Edit { return Members(map[string]Edit{name: edit}) }

// Each edits every element of an array.
func Each(edit Edit) Edit {
	return func(value jsontext.Value) (jsontext.Value, error) {
		return rewrite(value, "[]", func(string) Edit { return edit })
	}
}

// Set replaces a value.
func Set(replacement any) Edit {
	return func(jsontext.Value) (jsontext.Value, error) { return json.Marshal(replacement) }
}

// Remove is the Edit that removes.
func Remove(jsontext.Value) (jsontext.Value, error) { return nil, nil }

// Text edits a string.
func Text(change func(string) string) Edit {
	return func(value jsontext.Value) (jsontext.Value, error) {
		var text string
		if err := json.Unmarshal(value, &text); err != nil {
			return nil, err
		}
		return json.Marshal(change(text))
	}
}

// Keep removes a value unless test holds for it, read as a T.
func Keep[T any](test func(T) bool) Edit {
	return func(value jsontext.Value) (jsontext.Value, error) {
		var item T
		if err := json.Unmarshal(value, &item); err != nil || !test(item) {
			return nil, err
		}
		return value, nil
	}
}

// Chain applies edits in turn, until one removes the value.
func Chain(edits ...Edit) Edit {
	return func(value jsontext.Value) (_ jsontext.Value, err error) {
		for _, edit := range edits {
			if value, err = edit(value); err != nil || value == nil {
				return nil, err
			}
		}
		return value, nil
	}
}

// rewrite fails on a value of another kind than expected, which might hold what was to be hidden.
func rewrite(value jsontext.Value, brackets string, editOf func(name string) Edit) (jsontext.Value, error) {
	if value.Kind() == 'n' {
		return value, nil
	}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(value))
	if open, err := decoder.ReadToken(); err != nil || byte(open.Kind()) != brackets[0] {
		return nil, fmt.Errorf("expected %s in the JSON", brackets)
	}
	out := append(make([]byte, 0, len(value)+1), brackets[0])
	for byte(decoder.PeekKind()) != brackets[1] {
		var name string
		if brackets == "{}" {
			token, err := decoder.ReadToken()
			if err != nil {
				return nil, err
			}
			name = token.String()
		}
		item, err := decoder.ReadValue()
		if edit := editOf(name); err == nil && edit != nil {
			item, err = edit(item)
		}
		if err != nil {
			return nil, err
		}
		if item == nil {
			continue
		}
		if len(out) > 1 {
			out = append(out, ',')
		}
		if brackets == "{}" {
			out, _ = jsontext.AppendQuote(out, name) // The decoder has checked its encoding.
			out = append(out, ':')
		}
		out = append(out, item...)
	}
	return append(out, brackets[1]), nil
}
