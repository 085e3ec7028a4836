package standin

import (
	"encoding/json"
	"strings"

	"bulkhead/internal/lazy"
)

var (
	jsonValue   = lazy.Regexp(`(?:"((?:[^"\\]|\\.)*)"\s*:\s*)?(?:"((?:[^"\\]|\\.)*)"|(-?\d[\d.]*)|[\[{]|true|false|null)`)
	settingLine = lazy.Regexp(`^\s*(?:\[[\w. -]+\]|[#;]+\s*(.*?)|[\w.-]+:|(?:export )?([\w.-]+)\s*[:=]\s*["']?([^=\s].*?)["']?|)\s*$`)
	// publicKey names a setting that says where and as whom to connect, and plainValue is what such a one looks like.
	publicKey  = lazy.Regexp(`(?i)(?:host|hostname|server|port|user|username|database|db|dbname|driver|type|region|ur[il]|endpoint)$`)
	plainValue = lazy.Regexp(`^(?:\w+://)?[\w.-]+(?::\d+)?/?$`)
)

// settingsIn returns the values in a JSON object, or in lines of settings as in an INI or env file.
// It leaves out names, switches and the values that are clearly no credentials. Any other text has none.
func settingsIn(text string) (parts []span) {
	add := func(key string, start, end int) {
		value := text[start:end]
		isPublic := publicKey.MatchString(key) && plainValue.MatchString(value) && !looksRandom(value)
		if !isPublic && value != "" && value != "true" && value != "false" {
			parts = append(parts, span{start, end})
		}
	}
	if strings.HasPrefix(text, "{") && json.Valid([]byte(text)) {
		for _, at := range jsonValue().FindAllStringSubmatchIndex(text, -1) {
			if start, end := max(at[4], at[6]), max(at[5], at[7]); start >= 0 {
				add(text[max(at[2], 0):max(at[3], 0)], start, end)
			}
		}
		return parts
	}
	if !strings.Contains(text, "\n") {
		return nil
	}
	offset := 0
	for line := range strings.Lines(text) {
		at := settingLine().FindStringSubmatchIndex(line)
		if at == nil {
			return nil
		}
		if start, end := max(at[2], at[6]), max(at[3], at[7]); start >= 0 {
			add(line[max(at[4], 0):max(at[5], 0)], offset+start, offset+end)
		}
		offset += len(line)
	}
	return parts
}
