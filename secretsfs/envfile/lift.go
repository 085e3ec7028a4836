package envfile

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/dotenv"

	"bulkhead/secretsfs"
	"bulkhead/secretsfs/detect"
	"bulkhead/secretsfs/reference"
)

// Credentials returns the variables that look like credentials, but not those
// that merely repeat another, as a URL does with ${PASSWORD}.
func (f *File) Credentials() (keys []string) {
	rest, judged := newFile(), map[string]bool{} // rest is the file so far, without the credentials so far.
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

// Obstacle says why a variable cannot be lifted, or returns "".
func (f *File) Obstacle(key string) string {
	switch value, set := f.Values[key]; {
	case !set || value == "":
		return "the file gives it no value"
	case !reference.ValidKey(key):
		return "a secret's name has only letters, digits and underscores"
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

// Lift returns the file with references for the keys' values, and otherwise as it was.
func (f *File) Lift(keys []string) (content []byte, after *File, err error) {
	content = f.rewrite(keys)
	if after, err = Parse(content); err != nil {
		return nil, nil, err
	}
	resolved := maps.Clone(after.Values)
	for name, value := range resolved {
		resolved[name] = reference.Expand(value, func(key string) string {
			if slices.Contains(keys, key) {
				return f.Values[key]
			}
			return reference.To(key)
		})
	}
	if !maps.Equal(resolved, f.Values) || slices.ContainsFunc(keys, func(key string) bool { return after.Values[key] != reference.To(key) }) {
		return nil, nil, errors.New("references would change its meaning: set each variable once, on a line of its own")
	}
	return content, after, nil
}

func (f *File) rewrite(keys []string) []byte {
	content := []byte(f.bom)
	for _, s := range f.statements {
		content = append(content, s.without(keys)...)
	}
	return content
}

// without returns the statement with a reference for its value, if it sets one of the keys.
func (s statement) without(keys []string) string {
	if !slices.Contains(keys, s.key) {
		return s.text
	}
	return assignment.FindString(s.text) + reference.To(s.key) + s.tail()
}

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
