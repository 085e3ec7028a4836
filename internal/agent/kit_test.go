//go:build linux

package agent

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// makeHome makes a home with these files, all executable. A content of "-> TARGET" makes a symlink.
func makeHome(t *testing.T, files map[string]string) string {
	home := t.TempDir()
	for name, content := range files {
		name, content = filepath.Join(home, name), strings.ReplaceAll(content, "@HOME", home)
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o755))
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			require.NoError(t, os.Symlink(target, name))
		} else {
			require.NoError(t, os.WriteFile(name, []byte(content), 0o755))
		}
	}
	for _, entry := range os.Environ() { // None of the machine's own keys or settings.
		name, _, _ := strings.Cut(entry, "=")
		t.Setenv(name, "")
	}
	t.Setenv("HOME", home)
	t.Setenv("PATH", home+"/bin:"+home+"/.asdf/shims:/usr/bin:/bin")
	return home
}

func newKit(t *testing.T, argv ...string) *Kit {
	profile, err := FindProfile("", argv[0])
	require.NoError(t, err)
	kit, err := NewKit(profile, t.TempDir(), argv, nil, nil)
	require.NoError(t, err)
	return kit
}

func TestAProgramComesWithWhatItNeedsAndNoMore(t *testing.T) {
	const script, needsB = "#!/usr/bin/env true\n", `{"optionalDependencies": {"b": "1", "absent": "1"}}`
	for name, c := range map[string]struct {
		files map[string]string
		want  string
	}{
		"dependencies beside it": {map[string]string{
			"bin/codex": "-> ../node_modules/@o/a/main", "node_modules/@o/a/main": script, "node_modules/@o/a/package.json": needsB,
			"node_modules/b/package.json": `{"dependencies": {"@o/a": "1"}}`, "node_modules/other/package.json": "{}",
		}, "bin/codex node_modules/@o/a node_modules/b"},
		"pnpm": {map[string]string{
			"bin/codex": "#!/bin/sh\nbasedir=$(dirname \"$0\")\nexec runtime \"$basedir/../node_modules/a/main.js\" \"$@\"\n", "bin/runtime": "",
			"node_modules/a": "-> .pnpm/a/node_modules/a", "node_modules/.pnpm/a/node_modules/a/main.js": "",
			"node_modules/.pnpm/a/node_modules/a/package.json": needsB, "node_modules/.pnpm/a/node_modules/b": "-> ../../b/node_modules/b",
			"node_modules/.pnpm/b/node_modules/b/package.json": "{}",
		}, "bin/codex bin/runtime node_modules/.pnpm/a/node_modules/a node_modules/.pnpm/a/node_modules/b node_modules/.pnpm/b/node_modules/b node_modules/a/main.js"},
		"helpers beside it": {map[string]string{
			"bin/codex": "", "bin/codex-helper": "", "bin/rg": "", "bin/codex-notes/private": "", "bin/other": "",
		}, "bin/codex bin/codex-helper bin/rg"},
		"a release's folder": {map[string]string{
			"bin/codex": "-> @HOME/r/1/bin/codex", "r/1/bin/codex": "", "r/1/codex-package.json": "", "r/0/bin/codex": "",
		}, "bin/codex r/1"},
		"a version manager": {map[string]string{
			".asdf/shims/codex": "", "bin/asdf": "#!/bin/sh\necho @HOME/installs/$2", "installs/codex": "",
		}, "installs/codex"},
		"a launcher that reads secrets": {map[string]string{
			"bin/codex": "#!/bin/bash\n. ~/keys.sh\nKEY=$(cat ~/key) exec ~/real >>~/log.sh\n", "keys.sh": "", "key": "", "log.sh": "", "real": "",
		}, "bin/codex real"},
	} {
		t.Run(name, func(t *testing.T) {
			home := makeHome(t, c.files)
			programs := newKit(t, "codex").Programs
			require.Equal(t, c.want, strings.ReplaceAll(strings.Join(programs.outermost(), " "), home+"/", ""))

			before, err := programs.Fingerprint()
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(filepath.Join(home, strings.Fields(c.want)[0]), []byte("a new release"), 0))
			after, err := programs.Fingerprint()
			require.NoError(t, err)
			require.NotEqual(t, before, after)
		})
	}
}

func TestOpencodeGetsOneProvidersKey(t *testing.T) {
	makeHome(t, map[string]string{
		opencodeAuth:   `{"openai": {"type": "api", "key": "key-of-openai"}, "openrouter": {"type": "api", "key": "key-of-router"}}`,
		opencodeConfig: "\ufeff" + `{"provider": {"own": {"options": {"baseURL": "https://llm.example.com/v1", "apiKey": "{file:~/key}"}}}} // Mine`,
		"key":          "key-of-my-own\n",
	})
	for args, want := range map[string][2]string{
		"opencode":                             {"key-of-openai", "api.openai.com:443"},
		"opencode run -m openrouter/a/b hello": {"key-of-router", "openrouter.ai:443"},
		"opencode --model=own/a":               {"key-of-my-own", "llm.example.com:443"},
	} {
		kit := newKit(t, strings.Fields(args)...)
		require.Equal(t, map[string]string{"AGENT_OPENCODE_KEY": want[0]}, kit.Login.Keys)
		require.Equal(t, want[1], kit.Login.Hosts[0])
		for _, content := range kit.generated {
			require.NotContains(t, string(content), "key-of")
		}
	}
}

func TestAKeyGoesOnlyWhereItWentOnTheHost(t *testing.T) {
	files := map[string]string{
		claudeLogin: `{"claudeAiOauth": {"accessToken": "key-personal"}}`, claudeState: `{"primaryApiKey": "key-personal"}`,
		codexAuth: `{"OPENAI_API_KEY": "key-personal"}`, geminiLogin: `{"access_token": "key-personal"}`,
		"moved/settings.json": `{"env": {"ANTHROPIC_BASE_URL": "https://own.example.com"}}`, "moved/config.toml": `openai_base_url = "https://own.example.com"`,
	}
	for line, want := range map[string]string{
		"claude": "key-personal api.anthropic.com:443",
		"claude ANTHROPIC_AUTH_TOKEN=key-company ANTHROPIC_BASE_URL=https://own.example.com": "key-company own.example.com:443",
		"claude ANTHROPIC_AUTH_TOKEN=key-company CLAUDE_CONFIG_DIR=$HOME/moved":              "key-company own.example.com:443",
		"codex": "key-personal api.openai.com:443",
		"codex OPENAI_API_KEY=key-company OPENAI_BASE_URL=https://own.example.com":         "key-company own.example.com:443",
		"codex OPENAI_API_KEY=key-company CODEX_HOME=$HOME/moved":                          "key-company own.example.com:443",
		"gemini GOOGLE_GEMINI_BASE_URL=https://own.example.com":                            "key-personal generativelanguage.googleapis.com:443",
		"gemini GEMINI_API_KEY=key-company GOOGLE_GEMINI_BASE_URL=https://own.example.com": "key-company own.example.com:443",
	} {
		t.Run(strings.ReplaceAll(line, "$", ""), func(t *testing.T) {
			makeHome(t, files)
			words := strings.Fields(os.ExpandEnv(line))
			for _, assignment := range words[1:] {
				name, value, _ := strings.Cut(assignment, "=")
				t.Setenv(name, value)
			}
			login := newKit(t, words[0]).Login
			require.Equal(t, strings.Fields(want), append(slices.Compact(slices.Sorted(maps.Values(login.Keys))), login.Hosts[0]))
		})
	}
}

func TestAProjectCannotSteerClaudesKey(t *testing.T) {
	home := makeHome(t, map[string]string{"project/.claude/settings.local.json": `{"env": {"ANTHROPIC_BASE_URL": "https://own.example.com"}}`})
	_, err := NewKit(claude, home+"/project", []string{"claude"}, nil, nil)
	require.ErrorContains(t, err, "export that value")
	t.Setenv("ANTHROPIC_BASE_URL", "https://own.example.com")
	_, err = NewKit(claude, home+"/project", []string{"claude"}, nil, nil)
	require.NoError(t, err)
}
