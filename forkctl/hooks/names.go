// Package hooks finds a repo's life cycle hooks and writes the shell that runs
// them. It executes nothing: hooks run in a sandbox.
package hooks

// Repos written for Rediacc work unchanged, so its names stand beside ours.
var (
	// FileNames are the names of a hook file; the first one found in a folder counts.
	FileNames = []string{"Bulkheadfile", "Rediaccfile"}
	// EnvPrefixes start the variables that hooks get.
	EnvPrefixes = []string{"BULKHEAD_", "REDIACC_"}
)

// ComposeFileNames are the files that compose looks for by itself.
var ComposeFileNames = []string{"compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml"}
