// Package agent works out, with the caller's rights, what an AI agent needs in
// a sandbox: its program, its login, and the hosts that it talks to.
//
// Files travel as a tar stream that the sandbox's own user unpacks, so the
// daemon opens no path on either side, and nothing ever travels back.
package agent

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// Profile is what one agent needs.
type Profile struct {
	// Files are its login and settings, from the home folder, where they exist.
	// Transcripts of other projects are left out.
	Files []string
	// Env are passed on, where they are set.
	Env    []string
	Egress []string
	// Instructions is a file in the home folder that it reads when it starts.
	Instructions string
	// WholeFolder says that its program needs the files beside it.
	WholeFolder bool
}

var profiles = map[string]Profile{
	"none": {},
	"claude": {
		Files: []string{
			".claude.json", ".claude/.credentials.json", ".claude/settings.json", ".claude/CLAUDE.md",
			".claude/agents", ".claude/commands", ".claude/skills",
		},
		Env:          []string{"ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"},
		Egress:       []string{"api.anthropic.com:443", "claude.ai:443", "platform.claude.com:443"},
		Instructions: ".claude/CLAUDE.md",
	},
	"codex": {
		Files:        []string{".codex/auth.json", ".codex/config.toml", ".codex/AGENTS.md"},
		Env:          []string{"CODEX_API_KEY", "OPENAI_API_KEY"},
		Egress:       []string{"api.openai.com:443", "auth.openai.com:443", "chatgpt.com:443"},
		Instructions: ".codex/AGENTS.md",
	},
	"gemini": {
		Files:        []string{".gemini/oauth_creds.json", ".gemini/google_accounts.json", ".gemini/settings.json", ".gemini/.env", ".gemini/GEMINI.md"},
		Env:          []string{"GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT"},
		Egress:       []string{"generativelanguage.googleapis.com:443", "cloudcode-pa.googleapis.com:443", "oauth2.googleapis.com:443"},
		Instructions: ".gemini/GEMINI.md",
	},
	"cursor": {
		Files:       []string{".config/cursor/auth.json", ".config/cursor/cli-config.json", ".cursor/cli-config.json"},
		Env:         []string{"CURSOR_API_KEY"},
		Egress:      []string{"*.cursor.sh:443", "*.cursorapi.com:443"},
		WholeFolder: true,
	},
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
