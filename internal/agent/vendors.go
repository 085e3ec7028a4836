package agent

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

const (
	claudeState    = ".claude.json"
	claudeSettings = ".claude/settings.json"
	codexAuth      = ".codex/auth.json"
	codexConfig    = ".codex/config.toml"
)

// No profile keeps a refresh token or the time at which a login expires: an agent that knew that would try to refresh it.
var profiles = map[string]Profile{
	"none": {},
	"claude": {
		Files: []string{".claude/CLAUDE.md", ".claude/agents", ".claude/commands", ".claude/skills"},
		Settings: []Settings{
			{File: claudeState, Keys: []string{"primaryApiKey"}, Keep: []string{
				"hasCompletedOnboarding", "lastOnboardingVersion", "theme", "editorMode", "oauthAccount", "bypassPermissionsModeAccepted",
			}},
			{File: ".claude/.credentials.json", Keys: []string{"claudeAiOauth.accessToken"}, Keep: []string{
				"claudeAiOauth.scopes", "claudeAiOauth.subscriptionType", "claudeAiOauth.rateLimitTier",
			}},
			{File: claudeSettings, Keep: []string{
				"model", "permissions", "hooks", "outputStyle", "statusLine", "attribution", "includeCoAuthoredBy", "alwaysThinkingEnabled", "effortLevel", "language", "theme",
			}},
		},
		Keys:      []string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"},
		Addresses: []string{"ANTHROPIC_BASE_URL"},
		Env:       []string{"ANTHROPIC_MODEL", "ANTHROPIC_DEFAULT_OPUS_MODEL", "ANTHROPIC_DEFAULT_SONNET_MODEL", "ANTHROPIC_DEFAULT_HAIKU_MODEL"},
		API:       []string{"api.anthropic.com:443"}, LoginHosts: []string{"claude.ai:443", "platform.claude.com:443"},
		Instructions: ".claude/CLAUDE.md", adjust: adjustClaude,
	},
	"codex": {
		Files: []string{".codex/AGENTS.md"},
		Settings: []Settings{
			{File: codexAuth, Keys: []string{"OPENAI_API_KEY", "tokens.access_token"}, Keep: []string{"auth_mode", "tokens.account_id"}},
			{File: codexConfig, Keep: []string{
				"model", "model_provider", "model_reasoning_effort", "model_reasoning_summary", "model_verbosity", "personality", "approval_policy", "sandbox_mode",
				"openai_base_url", "profile", "profiles.*.model", "profiles.*.model_provider", "profiles.*.model_reasoning_effort",
				"model_providers.*.name", "model_providers.*.base_url", "model_providers.*.env_key", "model_providers.*.wire_api",
				"model_providers.*.requires_openai_auth", "model_providers.*.supports_websockets", "model_providers.*.query_params.api-version",
			}},
		},
		Keys: []string{"CODEX_API_KEY", "OPENAI_API_KEY"}, Addresses: []string{"OPENAI_BASE_URL"},
		API: []string{"api.openai.com:443", "chatgpt.com:443"}, LoginHosts: []string{"auth.openai.com:443"},
		Instructions: ".codex/AGENTS.md", adjust: adjustCodex,
	},
	"gemini": {
		Files: []string{".gemini/google_accounts.json", ".gemini/GEMINI.md"}, EnvFile: ".gemini/.env",
		Settings: []Settings{
			{File: ".gemini/oauth_creds.json", Keys: []string{"access_token"}, Keep: []string{"scope", "token_type"}},
			{File: ".gemini/settings.json", Keep: []string{"security.auth.selectedType", "selectedAuthType", "model", "ui", "general", "context.fileName"}},
		},
		Keys: []string{"GEMINI_API_KEY", "GOOGLE_API_KEY"}, Addresses: []string{"GOOGLE_GEMINI_BASE_URL", "CODE_ASSIST_ENDPOINT"},
		Env:          []string{"GOOGLE_CLOUD_PROJECT", "GEMINI_MODEL"},
		API:          []string{"generativelanguage.googleapis.com:443", "cloudcode-pa.googleapis.com:443", "oauth2.googleapis.com:443"},
		Instructions: ".gemini/GEMINI.md",
	},
	"cursor": {
		Settings: []Settings{
			{File: ".config/cursor/auth.json", Keys: []string{"accessToken", "apiKey"}},
			{File: ".config/cursor/cli-config.json", Keep: cursorSettings}, {File: ".cursor/cli-config.json", Keep: cursorSettings},
		},
		Keys: []string{"CURSOR_API_KEY"}, API: []string{"*.cursor.sh:443", "*.cursorapi.com:443"},
		ExchangesKey: true, WholeFolder: true,
	},
}

var cursorSettings = []string{"version", "editor", "permissions", "model"}

func adjustClaude(l *login) error {
	l.onHost[claudeSettings].each("env.*", func(at []string, value any) { l.fromFiles[at[1]] = fmt.Sprint(value) })
	for _, cloud := range []string{"CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"} {
		if value := l.variable(cloud); value != "" && value != "0" && value != "false" {
			return fmt.Errorf("%s is set, and the profile would send the conversation to Anthropic instead: use --profile none with --env and --allow-egress", cloud)
		}
	}
	// It asks before it uses a key from the environment, and remembers the answer by the key's end.
	const remembered = 20
	if key := l.variable("ANTHROPIC_API_KEY"); len(key) >= shortestKey {
		tail := func(key string) string { return key[max(0, len(key)-remembered):] }
		for _, answer := range []string{"approved", "rejected"} {
			l.onHost[claudeState].each("customApiKeyResponses."+answer, func(at []string, tails any) {
				if strings.Contains(fmt.Sprint(tails), tail(key)) {
					l.inSandbox[claudeState].set([]string{tail(l.scope("ANTHROPIC_API_KEY", key))}, at...)
				}
			})
		}
	}
	return nil
}

func adjustCodex(l *login) error {
	// It reads the account from the identity token's claims, and needs the other fields to be there.
	if identity := l.onHost[codexAuth].text("tokens", "id_token"); strings.Count(identity, ".") == 2 {
		auth := l.inSandbox[codexAuth]
		auth.set(identity[:strings.LastIndexByte(identity, '.')]+".unsigned", "tokens", "id_token")
		auth.set("", "tokens", "refresh_token")
		auth.set(time.Now().UTC().Format(time.RFC3339), "last_refresh")
	}
	config := l.onHost[codexConfig]
	provider := cmp.Or(config.text("profiles", config.text("profile"), "model_provider"), config.text("model_provider"))
	l.address = cmp.Or(config.text("model_providers", provider, "base_url"), config.text("openai_base_url"))
	if config.text("model_providers", provider, "base_url") == "" {
		return nil
	}
	if needsLogin, _ := config.at("model_providers", provider, "requires_openai_auth").(bool); !needsLogin {
		// OpenAI's keys did not go to this provider on the host.
		delete(l.onHost, codexAuth)
		clear(l.keys)
		l.keyNames = nil
	}
	if key := config.text("model_providers", provider, "experimental_bearer_token"); key != "" {
		l.inSandbox[codexConfig].set(l.scope("CODEX_PROVIDER", key), "model_providers", provider, "experimental_bearer_token")
	}
	if name := config.text("model_providers", provider, "env_key"); name != "" {
		l.keyNames = append(l.keyNames, name)
	}
	return nil
}
