// Package reference defines the placeholder text that stands for a secret wherever Docker can see it. It names a key
// but no repo, so a repo and each of its forks resolve it from their own stores.
package reference

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// A reference is Prefix, the key and Suffix. It needs no quoting in a shell, a URL, YAML or a .env file.
const (
	Prefix = "BULKHEAD_SECRET_"
	Suffix = ".ref"
)

// FileDir is where a cell's Docker finds the names of the file secrets. What
// it finds there is empty: only the runtime wrapper mounts the contents.
const FileDir = "/run/secrets"

const (
	keyPattern   = `[A-Za-z_]\w*`
	maxKeyLength = 128
)

var (
	validKey = regexp.MustCompile(`^` + keyPattern + `$`)
	notInKey = regexp.MustCompile(`\W+`)
	pattern  = regexp.MustCompile(Prefix + keyPattern + regexp.QuoteMeta(Suffix))
)

// ValidKey reports whether key can name a secret.
func ValidKey(key string) bool { return len(key) <= maxKeyLength && validKey.MatchString(key) }

// To returns the reference to a key.
func To(key string) string { return Prefix + key + Suffix }

// In reports whether text holds a reference.
func In(text string) bool { return pattern.MatchString(text) }

// Keys returns the keys that text refers to.
func Keys(text string) (keys []string) {
	Expand(text, func(key string) string { keys = append(keys, key); return "" })
	return keys
}

// Names reports whether any of the texts holds the reference to key.
func Names(texts []string, key string) bool {
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, To(key)) })
}

// Expand replaces each reference in text. What it puts in is not searched again.
func Expand(text string, value func(key string) string) string {
	return pattern.ReplaceAllStringFunc(text, func(found string) string { return value(found[len(Prefix) : len(found)-len(Suffix)]) })
}

// Resolve replaces the references to the keys of values, and leaves the others.
func Resolve(text string, values map[string]string) string {
	return Expand(text, func(key string) string { return cmp.Or(values[key], To(key)) })
}

// WorkingDir is where a repo has its project's folder.
const WorkingDir = "/repo"

// KeyOfPath returns the key of a file that is lifted whole, given its path from WorkingDir. A file can refer
// to no other key, so a container that may write a file cannot ask for any secret with it.
func KeyOfPath(name string) string {
	key := strings.ToUpper(strings.Trim(notInKey.ReplaceAllString(name, "_"), "_"))
	if key = key[max(0, len(key)-maxKeyLength+1):]; !ValidKey(key) {
		return "_" + key
	}
	return key
}

// File returns the bind source of a file secret.
func File(key string) string { return FileDir + "/" + key }

// FileKey is the inverse of File.
func FileKey(source string) (key string, ok bool) {
	key, ok = strings.CutPrefix(source, FileDir+"/")
	return key, ok && ValidKey(key)
}

// The layout of the tmpfs on which a cell gets its values.
const (
	// EnvFile is a JSON object of the env secrets.
	EnvFile = "env.json"
	// ContentDir has the file secrets, and NameDir an empty file for each.
	ContentDir = "content"
	NameDir    = "names"
)
