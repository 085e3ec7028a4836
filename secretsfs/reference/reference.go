// Package reference is the inert text that stands for a secret wherever Docker
// can see it. It names a key and no repo, so each repo of a lineage resolves it
// from its own store.
package reference

import (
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
