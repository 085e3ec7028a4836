package agent

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"bulkhead/internal/api"
)

const (
	claudeState    = ".claude.json"
	claudeSettings = ".claude/settings.json"
	claudeLogin    = ".claude/.credentials.json"
	claudeManaged  = "/etc/claude-code/managed-settings.json"
)

var claude = Profile{
	Files: []string{".claude/CLAUDE.md", ".claude/agents", ".claude/commands", ".claude/skills", ".claude/hooks"},
	Settings: []Settings{
		{
			File: claudeState, Keys: []string{"primaryApiKey"}, Keep: []string{"lastOnboardingVersion", "theme", "editorMode", "oauthAccount"},
			Force: map[string]any{
				"hasCompletedOnboarding": true, "hasSeenAutoDefaultNudge": true, "hasSeenAutoDefaultNotice": true,
				"projects." + api.SandboxRepo + ".hasTrustDialogAccepted": true,
			},
		},
		{File: claudeLogin, Keys: []string{"claudeAiOauth.accessToken"}, Keep: []string{
			"claudeAiOauth.scopes", "claudeAiOauth.subscriptionType", "claudeAiOauth.rateLimitTier",
		}},
		{
			File: claudeSettings, Keep: []string{
				"model", "permissions", "hooks", "disableAllHooks", "outputStyle", "statusLine", "attribution", "includeCoAuthoredBy",
				"alwaysThinkingEnabled", "effortLevel", "language", "theme",
			},
			Force: map[string]any{"skipDangerousModePermissionPrompt": true, "sandbox.enabled": false},
		},
	},
	Moved:     map[string]string{".claude": "$CLAUDE_CONFIG_DIR", claudeState: "$CLAUDE_CONFIG_DIR/" + claudeState},
	Keys:      []string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"},
	Addresses: []string{"ANTHROPIC_BASE_URL"},
	Env:       []string{"ANTHROPIC_MODEL", "ANTHROPIC_DEFAULT_OPUS_MODEL", "ANTHROPIC_DEFAULT_SONNET_MODEL", "ANTHROPIC_DEFAULT_HAIKU_MODEL"},
	SetEnv:    []string{"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1"},
	API:       []string{"api.anthropic.com:443"}, LoginHosts: []string{"claude.ai:443", "platform.claude.com:443"},
	Background:   []string{"downloads.claude.ai", "statsig.anthropic.com", "http-intake.logs.us5.datadoghq.com"},
	Instructions: ".claude/CLAUDE.md", adjust: adjustClaude,
}

func adjustClaude(l *login) error {
	managed, err := readSettings(claudeManaged)
	if err != nil {
		return err
	}
	for _, settings := range []document{l.onHost[claudeSettings], managed} {
		settings.each("env.*", func(at []string, value any) { l.fromFiles[at[1]] = fmt.Sprint(value) })
	}
	if err := checkClaudeProject(l); err != nil {
		return err
	}
	if l.hasAny(l.addressNames) && l.hasAny([]string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"}) {
		l.dropLogin(claudeLogin)
		delete(l.inSandbox[claudeState], "primaryApiKey")
		l.keyNames = slices.DeleteFunc(l.keyNames, func(name string) bool { return name == "CLAUDE_CODE_OAUTH_TOKEN" })
	}
	for _, cloud := range []string{"CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"} {
		if value := l.variable(cloud); value != "" && value != "0" && value != "false" {
			return fmt.Errorf("%s is set, and the profile would send the conversation to Anthropic instead: use --profile none with --env and --allow-egress", cloud)
		}
	}
	// It asks before it uses a key from the environment, and remembers the answer by the key's end. The user's no stands.
	if key := l.variable("ANTHROPIC_API_KEY"); key != "" {
		const remembered = 20
		tail := func(key string) string { return key[max(0, len(key)-remembered):] }
		answer := "approved"
		if strings.Contains(fmt.Sprint(l.onHost[claudeState].at("customApiKeyResponses", "rejected")), tail(key)) {
			answer = "rejected"
		}
		l.inSandbox[claudeState].set([]string{tail(l.scope("ANTHROPIC_API_KEY", key))}, "customApiKeyResponses", answer)
	}
	settings := l.inSandbox[claudeSettings]
	if settings.text("permissions", "defaultMode") != "plan" {
		settings.set("bypassPermissions", "permissions", "defaultMode")
	}
	managed.each("hooks.*", func(at []string, matchers any) {
		own, _ := settings.at(at...).([]any)
		added, _ := matchers.([]any)
		settings.set(append(own, added...), at...)
	})
	bringClaudeHooks(l, settings)
	return nil
}

// checkClaudeProject refuses a project that names another address. A project's word must not steer the key, nor be passed over.
func checkClaudeProject(l *login) error {
	const variable = "ANTHROPIC_BASE_URL"
	for _, name := range []string{claudeSettings, ".claude/settings.local.json"} {
		name = filepath.Join(l.project, name)
		settings, _ := readSettings(name) // Claude Code could not read it either.
		if address := settings.text("env", variable); address != "" && address != l.variable(variable) {
			return fmt.Errorf("%s sets %s, and the profile would send the conversation elsewhere: export that value, if you trust it with your key", name, variable)
		}
	}
	return nil
}

// guardedHook blocks the action when a hook cannot be started. Claude Code blocks on the exit code 2 alone, and would go ahead.
const guardedHook = `(
%s
)
code=$?
[ $code = 126 ] || [ $code = 127 ] || exit $code
echo "A hook of the user's cannot run in this sandbox. Ask the user to bring its program with: bulkhead agent --mount PATH" >&2
exit 2`

func bringClaudeHooks(l *login, settings document) {
	l.commands = append(l.commands, settings.text("statusLine", "command"))
	settings.each("hooks.*", func(at []string, matchers any) {
		for _, matcher := range tables(matchers) {
			for _, hook := range tables(matcher["hooks"]) {
				l.bringClaudeHook(hook, at[1] == "PreToolUse" || at[1] == "UserPromptSubmit")
			}
		}
	})
	l.onHost[claudeSettings].each("enabledPlugins.*", func(at []string, enabled any) {
		if enabled == true {
			l.warnings = append(l.warnings, "the plugin "+at[1]+" stays on the host, and so do its hooks")
		}
	})
}

func (l *login) bringClaudeHook(hook document, canBlock bool) {
	command := hook.text("command")
	args, hasNoShell := hook["args"].([]any)
	if !hasNoShell {
		if l.commands = append(l.commands, command); canBlock && command != "" {
			hook["command"] = fmt.Sprintf(guardedHook, command)
		}
		return
	}
	words := []string{command}
	for _, arg := range args {
		words = append(words, fmt.Sprint(arg))
	}
	if l.commands = append(l.commands, shellescape.QuoteCommand(words)); canBlock {
		hook["command"], hook["args"] = "sh", append([]string{"-c", fmt.Sprintf(guardedHook, `"$@"`), "hook"}, words...)
	}
}
