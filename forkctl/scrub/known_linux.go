package scrub

import (
	"maps"
	"slices"
	"strings"
	"unicode"

	"bulkhead/isolate/dataroot"
	"bulkhead/secretsfs/detect"
	"bulkhead/secretsfs/scan"
	"bulkhead/secretsfs/standin"
)

// noteKnown works out how to search for the store's values, and for the credentials within them.
func (s *scanner) noteKnown() error {
	s.harmless, s.stored = map[string]bool{}, scan.Query{}
	for _, value := range s.Harmless {
		for _, spelling := range slices.Concat(standin.Spellings(value), standin.Within(value)) {
			s.harmless[spelling] = true
		}
		for _, hit := range detect.InFile("", []byte(value)) { // As in a key's PEM.
			s.harmless[hit.Value] = true
		}
	}
	stored := s.Credentials
	if s.Credentials = maps.Clone(stored); len(stored) == 0 {
		return nil
	}
	var names []string
	err := s.docker.EditSettings(func(setting dataroot.Setting) {
		if names = append(names, setting.Container); setting.Name != "" && !detect.IsCredential(setting.Name, "a-value") {
			names = append(names, setting.Words[0])
		}
	})
	for value, key := range stored {
		for _, credential := range append(credentialsWithin(value), value) {
			switch {
			case s.harmless[credential] || credential == "":
				continue
			case scan.IsNeedle(credential), credential == value && !isOrdinary(value, names):
				s.stored[credential] = scan.Everywhere
			case s.stored[credential] == 0:
				s.stored[credential] = scan.AsCredential
			}
			if s.Credentials[credential] == "" {
				s.Credentials[credential] = key
			}
		}
	}
	return err
}

// isOrdinary reports whether a stored value also occurs as something else: a word, a number, or the name of a
// container, a user or a database. Replacing every occurrence of such a value would break a fork.
func isOrdinary(value string, names []string) bool {
	const longestWord = 20
	isNotLetter := func(r rune) bool { return !unicode.IsLetter(r) }
	isWord := len(value) < longestWord && !strings.ContainsFunc(value, isNotLetter)
	return len(value) < scan.ShortestNeedle || isWord || !strings.ContainsFunc(value, unicode.IsLetter) || detect.IsStock(value) ||
		slices.ContainsFunc(names, func(name string) bool { return name == value || strings.Contains("-"+name+"-", "-"+value+"-") })
}

// credentialsWithin leaves out the values in a stored settings file that the rules do not consider credentials. They
// are replaced in that file's stand-in, but elsewhere they are things like a model's name or a sender's address.
func credentialsWithin(value string) []string {
	parts := standin.Within(value)
	if !strings.HasPrefix(value, "{") && !strings.Contains(value, "\n") {
		return parts
	}
	hits := slices.Concat(detect.InFile("settings.json", []byte(value)), detect.InFile("settings.ini", []byte(value)))
	return slices.DeleteFunc(parts, func(part string) bool {
		return !slices.ContainsFunc(hits, func(hit detect.Hit) bool { return strings.Contains(part, hit.Value) })
	})
}
