package envfile

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/dotenv"

	"bulkhead/internal/reference"
	"bulkhead/secretsfs"
	"bulkhead/secretsfs/detect"
)

// Credentials returns the variables that look like credentials, but not those
// that merely repeat another, as a URL does with ${PASSWORD}.
func (f *File) Credentials() (keys []string) {
	rest, judged := f.empty(), map[string]bool{} // rest is the file so far, without the credentials so far.
	for _, s := range f.statements {
		if s.key == "" {
			continue
		}
		err := rest.add(s.text)
		if _, known := judged[s.key]; !known {
			judged[s.key] = detect.IsCredential(s.key, f.Values[s.key])
		}
		if judged[s.key] && !slices.Contains(keys, s.key) && (err != nil || !reference.In(rest.Values[s.key])) {
			keys = append(keys, s.key)
		}
		if slices.Contains(keys, s.key) {
			rest.Values[s.key] = reference.To(s.key)
		}
	}
	return keys
}

// Lifted returns the keys that the file refers to.
func (f *File) Lifted() (keys []string) {
	for _, value := range f.Values {
		keys = append(keys, reference.Keys(value)...)
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// Obstacle returns the reason why a variable cannot be lifted, or "".
func (f *File) Obstacle(key string) string {
	switch value, set := f.Values[key]; {
	case !set || value == "":
		return "the file gives it no value"
	case f.open[key]:
		return "its value names a variable that the file does not set (put it in single quotes if the $ is meant as it stands)"
	case reference.In(value):
		return "it refers to a secret already"
	}
	if problem := secretsfs.AsEnv.Problem([]byte(f.Values[key])); problem != "" {
		return "its value " + problem
	}
	return ""
}

// NamesVariable reports whether a variable's value is made from another's.
func (f *File) NamesVariable(name string) bool { return f.derived[name] }

// IsOneLine reports whether the file sets a variable, and each time on a line of its own.
func (f *File) IsOneLine(name string) bool {
	_, set := f.Values[name]
	return set && !slices.ContainsFunc(f.statements, func(s statement) bool {
		return s.key == name && strings.Contains(strings.TrimSuffix(s.text, "\n"), "\n")
	})
}

// Lift returns the file with references for some variables' values, and otherwise
// as it was. keys has the secret's key for each of those variables.
func (f *File) Lift(keys map[string]string) (content []byte, after *File, err error) {
	content = f.rewrite(keys)
	if after, err = f.parse(content); err != nil {
		return nil, nil, err
	}
	values, replaced := map[string]string{}, true
	for name, key := range keys {
		values[key], replaced = f.Values[name], replaced && after.Values[name] == reference.To(key)
	}
	sameValue := func(a, b string) bool { return reference.Resolve(a, values) == reference.Resolve(b, values) }
	if !replaced || !maps.EqualFunc(after.Values, f.Values, sameValue) {
		return nil, nil, errors.New("references would change its meaning: set each variable once, on a line of its own")
	}
	return content, after, nil
}

func (f *File) rewrite(keys map[string]string) []byte {
	content := []byte(f.bom)
	for _, s := range f.statements {
		text := s.text
		if key, lifted := keys[s.key]; lifted && f.raw {
			text = text[:strings.IndexByte(text, '=')+1] + reference.To(key) + rawLineEnd.FindString(text)
		} else if lifted {
			text = assignment.FindString(text) + reference.To(key) + s.tail()
		}
		content = append(content, text...)
	}
	return content
}

var rawLineEnd = regexp.MustCompile(`\r?\n?$`)

// tail is what follows the value: a comment, and the line's end.
func (s statement) tail() string {
	anything := func(string) (string, bool) { return "?", true }
	whole, _ := dotenv.UnmarshalWithLookup(s.text, anything) // It was read before.
	for at, tries := len(assignment.FindString(s.text)), 0; ; at, tries = at+1, tries+1 {
		next := strings.Index(s.text[at:], " #")
		if next < 0 || tries == maxComments {
			return s.text[len(strings.TrimRight(s.text, "\r\n")):]
		}
		at += next
		if before, err := dotenv.UnmarshalWithLookup(s.text[:at], anything); err == nil && maps.Equal(before, whole) {
			return s.text[at:]
		}
	}
}
