// Package agent works out, with the caller's rights, what an AI agent needs in
// a sandbox: its program, its login, and the hosts that it talks to.
//
// Files travel as tar streams, so the daemon opens no path for the caller, and nothing
// ever travels back. The sandbox's own user unpacks those for its home, and the daemon keeps
// one copy of a program for all sandboxes. Keys go to the daemon's gateway, which puts them
// into the agent's requests.
package agent

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"bulkhead/internal/pathutil"
)

// Profile is what one agent needs. Its paths start at the home folder, and need not exist.
type Profile struct {
	// Files are copied whole, and so hold no login. Transcripts of other projects are left out.
	Files    []string
	Settings []Settings
	// Moved says where a file or folder is on the host once a variable is set, as in "$CODEX_HOME".
	Moved map[string]string
	// Texts are files to make, with their contents.
	Texts map[string]string
	// EnvFile sets the variables below where the environment does not.
	EnvFile string
	// Env are passed on. So are Addresses, which name a base URL other than the vendor's. Of Keys, the sandbox gets references.
	Env, Addresses, Keys []string
	// SetEnv are assignments that it gets whatever the host has.
	SetEnv []string
	// API are the vendor's hosts that take the key. An agent that brings none may reach LoginHosts too.
	API, LoginHosts []string
	// Background are hosts that it calls by itself, for updates and telemetry. They stay blocked, but the report leaves them out.
	Background []string
	// ExchangesKey says that it trades its key for a token, which the gateway must then let pass.
	ExchangesKey bool
	// Instructions is a file that it reads when it starts.
	Instructions string
	// Beside are files that its program needs, if they lie beside it. "." is the whole folder.
	Beside []string

	adjust func(*login) error
	isNone bool
}

// onHost returns where the caller has one of the profile's files.
func (p Profile) onHost(home, file string) string {
	for place, moved := range p.Moved {
		if variable, _, _ := strings.Cut(moved, "/"); pathutil.Within(file, place) && os.ExpandEnv(variable) != "" {
			return filepath.Join(os.ExpandEnv(moved), strings.TrimPrefix(file, place))
		}
	}
	return filepath.Join(home, file)
}

// ProfileNames lists the profiles, for people.
func ProfileNames() string { return strings.Join(slices.Sorted(maps.Keys(profiles)), ", ") }

// FindProfile returns the profile of that name, or without a name that of the program.
func FindProfile(name, program string) (Profile, error) {
	if name == "" {
		return profiles[strings.TrimSuffix(filepath.Base(program), "-agent")], nil
	}
	profile, known := profiles[name]
	if !known {
		return Profile{}, fmt.Errorf("there is no profile %q: use one of %s", name, ProfileNames())
	}
	return profile, nil
}

// BackgroundHosts returns the Background of the profile that FindProfile finds, if any.
func BackgroundHosts(name string, argv []string) []string {
	if len(argv) == 0 {
		return nil
	}
	profile, _ := FindProfile(name, argv[0])
	return profile.Background
}
