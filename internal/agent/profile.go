// Package agent works out, with the caller's rights, what an AI agent needs in
// a sandbox: its program, its login, and the hosts that it talks to.
//
// Files travel as a tar stream that the sandbox's own user unpacks, so the
// daemon opens no path on either side, and nothing ever travels back. Keys go to
// the daemon instead, whose gateway puts them into the agent's requests.
package agent

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// Profile is what one agent needs. Its paths start at the home folder, and need not exist.
type Profile struct {
	// Files are copied whole, and so hold no login. Transcripts of other projects are left out.
	Files    []string
	Settings []Settings
	// EnvFile sets the variables below where the environment does not.
	EnvFile string
	// Env are passed on. So are Addresses, which name a base URL other than the vendor's. Of Keys, the sandbox gets references.
	Env, Addresses, Keys []string
	// API are the vendor's hosts that take the key. An agent that brings none may reach LoginHosts too.
	API, LoginHosts []string
	// ExchangesKey says that it trades its key for a token, which the gateway must then let pass.
	ExchangesKey bool
	// Instructions is a file that it reads when it starts.
	Instructions string
	// WholeFolder says that its program needs the files beside it.
	WholeFolder bool

	adjust func(*login) error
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
