package lift

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"bulkhead/internal/lazy"
	"bulkhead/internal/reference"
	"bulkhead/secretsfs/detect"
)

var (
	// credentialFollows matches the end of a text after which even a short or common value is a credential.
	credentialFollows = lazy.Regexp(`(?i)((pass(w(or)?d|phrase)?|pwd?|secret|token|key|auth|salt)["']?[=: ] *["']?|://[^\s/:@]*:| -a )$`)
	valueEnds         = lazy.Regexp(`^($|[\s"'@&;,])`)
)

const (
	// contextSize is how much of the text before a value is looked at.
	contextSize = 128
	// longValue is a length at which a value without digits does not occur by chance either.
	longValue = 24
)

// FromProcess replaces the stored values in a process's variables and arguments with their references, in
// place. values must hold only what the process's cell has, or the result would confirm a guess.
func FromProcess(values map[string]string, env []string, commands ...[]string) {
	// A longer value may contain a shorter one.
	keys := slices.SortedFunc(maps.Keys(values), func(a, b string) int { return cmp.Or(len(values[b])-len(values[a]), cmp.Compare(a, b)) })
	keys = slices.DeleteFunc(keys, func(key string) bool { return values[key] == "" || reference.In(values[key]) })
	replace := func(before, text string) string {
		replaced := text
		for _, key := range keys {
			replaced = replaceValue(before, replaced, key, values[key])
		}
		if replaced != text && reference.Resolve(replaced, values) != reference.Resolve(text, values) {
			return text // A value was part of a reference, or completed one.
		}
		return replaced
	}
	for i, entry := range env {
		if name, value, set := strings.Cut(entry, "="); set && value == values[name] && slices.Contains(keys, name) {
			env[i] = name + "=" + reference.To(name)
		} else if set {
			env[i] = name + "=" + replace(name+"=", value)
		}
	}
	for _, args := range commands {
		before := ""
		for i, arg := range args {
			args[i], before = replace(before, arg), " "+arg+" "
		}
	}
}

func replaceValue(before, text, key, value string) string {
	if !strings.Contains(text, value) {
		return text
	}
	if len(value) >= longValue || detect.IsDistinctive(value) || strings.Contains(value, "://") {
		return strings.ReplaceAll(text, value, reference.To(key))
	}
	var out strings.Builder
	out.WriteString(before)
	for {
		head, rest, found := strings.Cut(text, value)
		if out.WriteString(head); !found {
			return out.String()[len(before):]
		}
		if valueEnds.MatchString(rest[:min(1, len(rest))]) && credentialFollows.MatchString(out.String()[max(0, out.Len()-contextSize):]) {
			out.WriteString(reference.To(key))
		} else {
			out.WriteString(value)
		}
		text = rest
	}
}
