package agent

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"time"

	"bulkhead/internal/api"
)

const (
	codexAuth   = ".codex/auth.json"
	codexConfig = ".codex/config.toml"
)

var codex = Profile{
	Files: []string{".codex/AGENTS.md"},
	Settings: []Settings{
		{File: codexAuth, Keys: []string{"OPENAI_API_KEY", "tokens.access_token"}, Keep: []string{"auth_mode", "tokens.account_id"}},
		{File: codexConfig, Keep: []string{
			"model", "model_provider", "model_reasoning_effort", "model_reasoning_summary", "model_verbosity", "personality",
			"openai_base_url", "profile", "profiles.*.model", "profiles.*.model_provider", "profiles.*.model_reasoning_effort",
			"model_providers.*.name", "model_providers.*.base_url", "model_providers.*.env_key", "model_providers.*.wire_api",
			"model_providers.*.requires_openai_auth", "model_providers.*.supports_websockets", "model_providers.*.query_params.api-version",
			"notice",
		}, Force: map[string]any{
			"sandbox_mode": "danger-full-access", "approval_policy": "never", "projects." + api.SandboxRepo + ".trust_level": "trusted",
			"check_for_update_on_startup": false, "analytics.enabled": false, "feedback.enabled": false,
			// Its background server would be another copy of the program, in the home folder. The others call GitHub and ChatGPT.
			"features.daemon_auto_start": false, "features.plugins": false, "features.remote_plugin": false, "features.apps": false,
		}},
	},
	Moved: map[string]string{".codex": "$CODEX_HOME"},
	Keys:  []string{"CODEX_API_KEY", "OPENAI_API_KEY"}, Addresses: []string{"OPENAI_BASE_URL"},
	API: []string{"api.openai.com:443", "chatgpt.com:443"}, LoginHosts: []string{"auth.openai.com:443"},
	Background:   []string{"ab.chatgpt.com"},
	Beside:       []string{"codex-resources", "codex-path", "bwrap", "rg"},
	Instructions: ".codex/AGENTS.md", adjust: adjustCodex,
}

func adjustCodex(l *login) error {
	// Outside a git checkout, `codex exec` refuses to start even in a trusted folder, and only this flag helps.
	const anywhere = "--skip-git-repo-check"
	i := slices.IndexFunc(l.argv, func(word string) bool { return word == "exec" || word == "e" })
	if i > 0 && path.Base(l.argv[0]) == "codex" && !slices.Contains(l.argv, anywhere) {
		l.argv = slices.Insert(l.argv, i+1, anywhere)
	}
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
		useCodexVariables(l)
		return nil
	}
	if needsLogin, _ := config.at("model_providers", provider, "requires_openai_auth").(bool); !needsLogin {
		// OpenAI's keys did not go to this provider on the host.
		l.dropLogin(codexAuth)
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

// useCodexVariables writes down the key and the address of the environment, which Codex heeds only in part.
func useCodexVariables(l *login) {
	if address := l.variable("OPENAI_BASE_URL"); address != "" && l.address == "" {
		l.inSandbox[codexConfig].set(address, "openai_base_url")
	}
	if (l.address != "" || l.hasAny(l.addressNames)) && l.hasAny(l.keyNames) {
		l.dropLogin(codexAuth)
	}
	for _, name := range l.keyNames {
		if key := l.variable(name); key != "" && len(l.inSandbox[codexAuth]) == 0 {
			l.inSandbox[codexAuth] = document{"auth_mode": "apikey", "OPENAI_API_KEY": l.scope(name, key)}
		}
	}
}
