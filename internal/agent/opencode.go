package agent

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"bulkhead/internal/lazy"
)

const (
	opencodeAuth   = ".local/share/opencode/auth.json"
	opencodeRecent = ".local/state/opencode/model.json"
	opencodeConfig = ".config/opencode/opencode.json"
)

// opencodeConfigs are in the order in which each overrides the last.
var opencodeConfigs = []string{".config/opencode/config.json", opencodeConfig, opencodeConfig + "c"}

var opencodeKept = []string{"model", "small_model", "theme", "keybinds", "permission", "agent.*.model", "provider.*.npm", "provider.*.name", "provider.*.models.*.name",
	"provider.*.models.*.id", "provider.*.models.*.limit", "provider.*.models.*.tool_call", "provider.*.models.*.reasoning"}

var opencode = Profile{
	Files: []string{".config/opencode/AGENTS.md", ".config/opencode/agents", ".config/opencode/commands", ".config/opencode/skills"},
	Settings: []Settings{
		{File: opencodeAuth}, {File: opencodeRecent, Keep: []string{"recent", "favorite", "variant"}},
		{File: opencodeConfigs[0], Keep: opencodeKept}, {File: opencodeConfigs[2], Keep: opencodeKept},
		{File: opencodeConfig, Keep: opencodeKept},
	},
	Moved: map[string]string{".config": "$XDG_CONFIG_HOME", ".local/share": "$XDG_DATA_HOME", ".local/state": "$XDG_STATE_HOME"},
	// At each start it would install the library for plugins, of which it has none here, unless it seems to be there.
	Texts: map[string]string{
		".config/opencode/node_modules/.keep": "",
		".config/opencode/package-lock.json":  `{"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}`,
	},
	SetEnv: []string{
		"OPENCODE_DISABLE_AUTOUPDATE=1", "OPENCODE_DISABLE_MODELS_FETCH=1", "OPENCODE_DISABLE_LSP_DOWNLOAD=1",
		`OPENCODE_PERMISSION={"external_directory": "allow"}`,
	},
	Background:   []string{"models.dev"},
	Instructions: ".config/opencode/AGENTS.md", adjust: adjustOpencode,
}

// opencodeProvider is a provider that needs no settings. key and address are variables.
type opencodeProvider struct {
	id, key, address string
	hosts            []string
}

// The last has models that need no key.
var opencodeProviders = []opencodeProvider{
	{"anthropic", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", []string{"api.anthropic.com:443"}},
	{"openai", "OPENAI_API_KEY", "OPENAI_BASE_URL", []string{"api.openai.com:443", "chatgpt.com:443"}},
	{"google", "GEMINI_API_KEY", "", []string{"generativelanguage.googleapis.com:443"}},
	{"openrouter", "OPENROUTER_API_KEY", "", []string{"openrouter.ai:443"}},
	{"opencode", "OPENCODE_API_KEY", "", []string{"opencode.ai:443"}},
}

var (
	opencodeModelFlag   = lazy.Regexp(`\x00(?:-m|--model)[\x00=]([^/\x00]+)/`)
	opencodePlaceholder = lazy.Regexp(`\{(env|file):([^}]+)\}`)
)

// adjustOpencode brings one provider's login, since an agent's keys all go to the same hosts.
func adjustOpencode(l *login) error {
	provider := chooseOpencodeProvider(l)
	l.hosts = provider.hosts
	l.address = cmp.Or(opencodeSetting(l, "provider", provider.id, "options", "baseURL"), l.variable(provider.address))
	if l.address == "" && l.hosts == nil {
		return fmt.Errorf("the address of opencode's provider %[1]s is not known: set provider.%[1]s.options.baseURL in ~/%s", provider.id, opencodeConfig)
	}
	config, auth := l.inSandbox[opencodeConfig], l.onHost[opencodeAuth]
	config.set([]string{provider.id}, "enabled_providers")
	if l.address != "" {
		config.set(l.address, "provider", provider.id, "options", "baseURL")
	}
	if token := auth.text(provider.id, "access"); token != "" {
		l.inSandbox[opencodeAuth].set(map[string]any{
			"type": "oauth", "access": l.scope("OPENCODE_LOGIN", token), "refresh": "", "expires": int64(math.MaxInt32) * 1000, "accountId": auth.text(provider.id, "accountId"),
		}, provider.id)
	} else if key := cmp.Or(opencodeSetting(l, "provider", provider.id, "options", "apiKey"), auth.text(provider.id, "key"), l.variable(provider.key)); key != "" {
		config.set(l.scope("OPENCODE_KEY", key), "provider", provider.id, "options", "apiKey")
	}
	return nil
}

// chooseOpencodeProvider takes that of the model which opencode would start with, or else the first with a login.
func chooseOpencodeProvider(l *login) opencodeProvider {
	id, _, _ := strings.Cut(opencodeSetting(l, "model"), "/")
	if flag := opencodeModelFlag().FindStringSubmatch(strings.Join(l.argv, "\x00")); flag != nil {
		id = flag[1]
	}
	for _, model := range tables(l.onHost[opencodeRecent]["recent"]) {
		id = cmp.Or(id, model.text("providerID"))
	}
	i := slices.IndexFunc(opencodeProviders, func(p opencodeProvider) bool {
		hasLogin := l.variable(p.key)+opencodeSetting(l, "provider", p.id, "options", "apiKey") != "" || l.onHost[opencodeAuth][p.id] != nil
		return p.id == id || id == "" && (hasLogin || p.id == "opencode")
	})
	if i < 0 {
		return opencodeProvider{id: id}
	}
	return opencodeProviders[i]
}

// opencodeSetting fills in {env:NAME} and {file:PATH}, as opencode does.
func opencodeSetting(l *login, at ...string) (value string) {
	for _, file := range opencodeConfigs {
		value = cmp.Or(l.onHost[file].text(at...), value)
	}
	return opencodePlaceholder().ReplaceAllStringFunc(value, func(placeholder string) string {
		parts := opencodePlaceholder().FindStringSubmatch(placeholder)
		name := parts[2]
		if parts[1] == "env" {
			return os.Getenv(name)
		} else if inHome, found := strings.CutPrefix(name, "~/"); found {
			name = filepath.Join(l.home, inHome)
		} else if !filepath.IsAbs(name) {
			name = filepath.Join(l.home, filepath.Dir(opencodeConfig), name)
		}
		content, err := os.ReadFile(name)
		if err != nil {
			l.warnings = append(l.warnings, "a setting of opencode's stays empty: "+err.Error())
		}
		return strings.TrimSpace(string(content))
	})
}
