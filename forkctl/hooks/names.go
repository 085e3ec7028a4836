// Package hooks finds a repo's life cycle hooks and writes the shell that runs
// them. It executes nothing: hooks run in a sandbox.
package hooks

import (
	"slices"
	"strings"
)

// Repos written for Rediacc work unchanged, so its names stand beside ours.
var (
	// FileNames are the names of a hook file; the first one found in a folder counts.
	FileNames = []string{"Bulkheadfile", "Rediaccfile"}
	// EnvPrefixes start the variables that hooks get.
	EnvPrefixes = []string{"BULKHEAD_", "REDIACC_"}
)

// MaxFiles is how many folders of a repo may have a hook file.
const MaxFiles = 256

// IsFileName reports whether name is a hook file's, in any letter case.
func IsFileName(name string) bool {
	return slices.ContainsFunc(FileNames, func(hook string) bool { return Spells(name, hook) })
}

// Spells reports whether name is an ASCII word in some letter case.
func Spells(name, word string) bool { return len(name) == len(word) && strings.EqualFold(name, word) }

// The files that compose looks for by itself.
var (
	composeFileNames = []string{"compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml"}
	// ReadByCompose adds those that it reads beside one of them.
	ReadByCompose = append(slices.Clip(composeFileNames),
		"compose.override.yml", "compose.override.yaml", "docker-compose.override.yml", "docker-compose.override.yaml", ".env")
)
