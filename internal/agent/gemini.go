package agent

import "cmp"

const (
	geminiSettings = ".gemini/settings.json"
	geminiLogin    = ".gemini/oauth_creds.json"
)

// geminiPolicy does what --yolo does, for which Gemini CLI has no setting.
const geminiPolicy = `[[rule]]
toolName = "*"
decision = "allow"
priority = 0
modes = ["default", "autoEdit"]
allowRedirection = true
allowCommandSubstitution = true

[[rule]]
toolName = "ask_user"
decision = "ask_user"
priority = 1
`

var gemini = Profile{
	Files: []string{".gemini/google_accounts.json", ".gemini/GEMINI.md"}, EnvFile: ".gemini/.env",
	Settings: []Settings{
		{File: geminiLogin, Keys: []string{"access_token"}, Keep: []string{"scope", "token_type"}},
		{
			File: geminiSettings, Keep: []string{"security.auth.selectedType", "selectedAuthType", "model", "ui", "general", "context.fileName"},
			Force: map[string]any{"general.enableAutoUpdate": false, "general.enableAutoUpdateNotification": false, "privacy.usageStatisticsEnabled": false},
		},
	},
	Moved:        map[string]string{".gemini": "$GEMINI_CLI_HOME/.gemini"},
	Texts:        map[string]string{".gemini/policies/bulkhead.toml": geminiPolicy},
	Keys:         []string{"GEMINI_API_KEY", "GOOGLE_API_KEY"},
	Env:          []string{"GOOGLE_CLOUD_PROJECT", "GEMINI_MODEL"},
	SetEnv:       []string{"GEMINI_CLI_TRUST_WORKSPACE=true", "GEMINI_SANDBOX=false"},
	API:          []string{"generativelanguage.googleapis.com:443", "cloudcode-pa.googleapis.com:443", "oauth2.googleapis.com:443"},
	Background:   []string{"play.googleapis.com"},
	Instructions: ".gemini/GEMINI.md", adjust: adjustGemini,
}

// adjustGemini brings either the login or the keys, since each has an address of its own, and answers the question of which to use.
func adjustGemini(l *login) error {
	settings := l.inSandbox[geminiSettings]
	method := cmp.Or(settings.text("security", "auth", "selectedType"), settings.text("selectedAuthType"))
	if method == "oauth-personal" || len(l.keys) > 0 && !l.hasAny(l.keyNames) {
		l.keyNames, l.addressNames = nil, []string{"CODE_ASSIST_ENDPOINT"}
		return nil
	}
	l.dropLogin(geminiLogin)
	l.addressNames = []string{"GOOGLE_GEMINI_BASE_URL"}
	if method == "" && l.variable("GEMINI_API_KEY") != "" {
		settings.set("gemini-api-key", "security", "auth", "selectedType")
	}
	return nil
}
