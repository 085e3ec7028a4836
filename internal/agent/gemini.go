package agent

const geminiSettings = ".gemini/settings.json"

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
		{File: ".gemini/oauth_creds.json", Keys: []string{"access_token"}, Keep: []string{"scope", "token_type"}},
		{
			File: geminiSettings, Keep: []string{"security.auth.selectedType", "selectedAuthType", "model", "ui", "general", "context.fileName"},
			Force: map[string]any{"general.enableAutoUpdate": false, "general.enableAutoUpdateNotification": false, "privacy.usageStatisticsEnabled": false},
		},
	},
	Texts: map[string]string{".gemini/policies/bulkhead.toml": geminiPolicy},
	Keys:  []string{"GEMINI_API_KEY", "GOOGLE_API_KEY"}, Addresses: []string{"GOOGLE_GEMINI_BASE_URL", "CODE_ASSIST_ENDPOINT"},
	Env:          []string{"GOOGLE_CLOUD_PROJECT", "GEMINI_MODEL"},
	SetEnv:       []string{"GEMINI_CLI_TRUST_WORKSPACE=true", "GEMINI_SANDBOX=false"},
	API:          []string{"generativelanguage.googleapis.com:443", "cloudcode-pa.googleapis.com:443", "oauth2.googleapis.com:443"},
	Background:   []string{"play.googleapis.com"},
	Instructions: ".gemini/GEMINI.md", adjust: adjustGemini,
}

// adjustGemini answers the question of how to log in.
func adjustGemini(l *login) error {
	settings := l.inSandbox[geminiSettings]
	if settings.text("security", "auth", "selectedType")+settings.text("selectedAuthType") == "" && l.variable("GEMINI_API_KEY") != "" {
		settings.set("gemini-api-key", "security", "auth", "selectedType")
	}
	return nil
}
