package envfile

import (
	"errors"
	"maps"
	"regexp"
	"strings"

	"bulkhead/internal/reference"
)

// Restore is the inverse of Lift: it returns the file with values in place of the references to their keys.
func (f *File) Restore(values map[string]string) ([]byte, error) {
	content := []byte(f.bom)
	for _, s := range f.statements {
		text := s.text
		if value := f.Values[s.key]; !f.raw && reference.In(text) && !f.derived[s.key] && s.key != "" {
			text = assignment.FindString(text) + Quote(reference.Resolve(value, values)) + s.tail()
		} else if s.key != "" {
			text = reference.Resolve(text, values)
		}
		content = append(content, text...)
	}
	after, err := f.parse(content)
	sameValue := func(a, b string) bool { return reference.Resolve(a, values) == reference.Resolve(b, values) }
	if err != nil || !maps.EqualFunc(after.Values, f.Values, sameValue) {
		return nil, errors.New("a value cannot be written in the place of its reference")
	}
	return content, nil
}

var (
	needsNoQuotes = regexp.MustCompile(`^[\w@%+=:,./-]*$`)
	escapes       = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`, "\n", `\n`, "\r", `\r`)
)

// Quote returns a value as the .env format spells it, in the way that most readers understand.
func Quote(value string) string {
	switch {
	case needsNoQuotes.MatchString(value):
		return value
	case !strings.ContainsAny(value, "'\\\r\n"):
		return "'" + value + "'"
	}
	return `"` + escapes.Replace(value) + `"`
}
