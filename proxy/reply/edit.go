// Package reply edits the daemon's JSON replies. What it does not touch keeps its bytes and its order,
// so a field from a newer daemon survives.
package reply

import (
	"bytes"
	"fmt"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Edit changes a value, or removes it from its object or array. Those that Members, Each and If
// nest in one another share a single pass over the JSON.
type Edit interface {
	// copy moves the next value to the output. What it wrote does not count unless it is kept.
	copy(*editor) (kept bool, _ error)
}

type editor struct {
	text bytes.Buffer
	in   jsontext.Decoder
	out  []byte
}

var editors = sync.Pool{New: func() any { return new(editor) }}

// Run returns a value's replacement, or nil if it is removed.
func Run(edit Edit, value jsontext.Value) (jsontext.Value, error) { return run(edit, value, nil) }

// run may write its result into the given buffer.
func run(edit Edit, value jsontext.Value, room []byte) (jsontext.Value, error) {
	if change, ok := edit.(Func); ok {
		return change(value)
	}
	e := editors.Get().(*editor)
	defer editors.Put(e)
	e.text, e.out = *bytes.NewBuffer(value), room[:0]
	e.in.Reset(&e.text, jsontext.AllowDuplicateNames(true)) // Each would be edited.
	if kept, err := edit.copy(e); err != nil || !kept {
		return nil, err
	}
	return e.out, nil
}

// Func is an Edit that returns a value's replacement, or nil to remove it.
type Func func(jsontext.Value) (jsontext.Value, error)

func (change Func) copy(e *editor) (bool, error) {
	value, err := e.in.ReadValue()
	if err == nil && change != nil {
		value, err = change(value)
	}
	e.out = append(e.out, value...)
	return value != nil, err
}

var (
	unchanged Edit = Func(nil)
	// Remove is the Edit that removes.
	Remove Edit = Func(func(jsontext.Value) (jsontext.Value, error) { return nil, nil })
)

// Members edits the named members of an object. The edit under "*" takes all the others, and nil changes nothing.
type Members map[string]Edit

// Member edits one member of an object.
func Member(name string, edit Edit) Edit { return Members{name: edit} }

func (m Members) copy(e *editor) (bool, error) {
	others := m["*"]
	return true, e.copyWithin('{', '}', func() (bool, error) {
		quoted, err := e.in.ReadValue()
		if err != nil {
			return false, err
		}
		e.out = append(append(e.out, quoted...), ':')
		name := quoted[1 : len(quoted)-1]
		if bytes.IndexByte(name, '\\') >= 0 {
			name, _ = jsontext.AppendUnquote(nil, quoted) // The decoder has checked it.
		}
		edit, named := m[string(name)]
		if !named {
			edit = others
		}
		if edit == nil {
			edit = unchanged
		}
		return edit.copy(e)
	})
}

// Each edits every element of an array.
func Each(edit Edit) Edit { return each{edit} }

type each struct{ element Edit }

func (a each) copy(e *editor) (bool, error) {
	return true, e.copyWithin('[', ']', func() (bool, error) { return a.element.copy(e) })
}

// copyWithin fails on a value of another kind than expected, which might hold what was to be hidden.
func (e *editor) copyWithin(opening, closing jsontext.Kind, copyItem func() (bool, error)) error {
	switch first, err := e.in.ReadToken(); {
	case err == nil && first.Kind() == 'n':
		e.out = append(e.out, "null"...)
		return nil
	case err != nil || first.Kind() != opening:
		return fmt.Errorf("expected %c%c in the JSON", opening, closing)
	}
	e.out = append(e.out, byte(opening))
	for start := len(e.out); e.in.PeekKind() != closing; {
		before := len(e.out)
		if before > start {
			e.out = append(e.out, ',')
		}
		if kept, err := copyItem(); err != nil {
			return err
		} else if !kept {
			e.out = e.out[:before]
		}
	}
	e.out = append(e.out, byte(closing))
	_, err := e.in.ReadToken()
	return err
}

// If applies an edit, and then keeps the value only if the condition holds.
func If(edit Edit, holds func() bool) Edit { return conditional{edit, holds} }

type conditional struct {
	edit  Edit
	holds func() bool
}

func (c conditional) copy(e *editor) (bool, error) {
	kept, err := c.edit.copy(e)
	return c.holds() && kept, err
}

// Set replaces a value.
func Set(replacement any) Edit {
	encode := sync.OnceValues(func() ([]byte, error) { return json.Marshal(replacement) })
	return Func(func(jsontext.Value) (jsontext.Value, error) { return encode() })
}

// Text edits a string.
func Text(change func(string) string) Edit {
	return Func(func(value jsontext.Value) (jsontext.Value, error) {
		var text string
		if err := json.Unmarshal(value, &text); err != nil {
			return nil, err
		}
		return json.Marshal(change(text))
	})
}

// Keep removes a value unless test holds for it, read as a T.
func Keep[T any](test func(T) bool) Edit {
	return Func(func(value jsontext.Value) (jsontext.Value, error) {
		var item T
		if err := json.Unmarshal(value, &item); err != nil || !test(item) {
			return nil, err
		}
		return value, nil
	})
}

// Chain applies edits in turn, until one removes the value.
func Chain(edits ...Edit) Edit {
	return Func(func(value jsontext.Value) (_ jsontext.Value, err error) {
		for _, edit := range edits {
			if value, err = Run(edit, value); err != nil || value == nil {
				return nil, err
			}
		}
		return value, nil
	})
}
