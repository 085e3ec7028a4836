package agent

// No profile keeps a refresh token or the time at which a login expires: an agent that knew that would try to refresh it.
var profiles = map[string]Profile{"none": {isNone: true}, "claude": claude, "codex": codex, "gemini": gemini, "opencode": opencode, "cursor": cursor}

var cursorSettings = []string{"version", "editor", "permissions", "model"}

var cursor = Profile{
	Settings: []Settings{
		{File: ".config/cursor/auth.json", Keys: []string{"accessToken", "apiKey"}},
		{File: ".config/cursor/cli-config.json", Keep: cursorSettings}, {File: ".cursor/cli-config.json", Keep: cursorSettings},
	},
	Keys: []string{"CURSOR_API_KEY"}, API: []string{"*.cursor.sh:443", "*.cursorapi.com:443"},
	ExchangesKey: true, Beside: []string{"."},
}
