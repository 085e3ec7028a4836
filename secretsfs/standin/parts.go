package standin

import (
	"slices"
	"strings"

	"bulkhead/internal/lazy"
)

const maxParts = 256

type span struct{ start, end int }

var (
	// address is the start of a URL, or of a DSN of Go's MySQL driver.
	address = lazy.Regexp(`^(?:[\w+:-]+://(?:([^\s:/@]*)(?::(\S+))?@)?[^\s/?;@]*|[\w.-]+()(?::(\S+))@(?:tcp|unix)\([^)]*\))`)
	// login is a user and a password, as Neo4j and HTTP take them.
	login        = lazy.Regexp(`^[a-z][a-z0-9_.-]{2,15}[:/]([^\s:/@]{8,})$`)
	namedSetting = lazy.Regexp(`(?i)(?:pass|pwd|secret|token|key|sig|auth)[a-z_]*=('[^']+'|"[^"]+"|[^\s;&]+)`)
	settingsList = lazy.Regexp(`(?i)(?:^|[; ])(?:host|server|data source|dbname|database)=`)
	longWord     = lazy.Regexp(`[\w+=-]{16,}`)
	urlField     = lazy.Regexp(`[^/?&=#]+=?`)
	fieldPattern = lazy.Regexp(`[^\s:;,/=@"']+`)
)

// partsOf returns where the credentials are in a connection string or a file of settings, whose hosts and
// options must stay for it to work. It returns none for any other value, and for one in which it can find none.
func partsOf(value string) (parts []span) {
	if settings := settingsIn(value); len(settings) > 0 || strings.ContainsAny(value, "\r\n") {
		return settings
	}
	if at := login().FindStringSubmatchIndex(value); at != nil && strings.ContainsAny(value[at[2]:], digits) {
		return []span{{at[2], at[3]}}
	}
	rest := 0
	// An encoded key, such as Laravel's, may begin with two slashes.
	if at := address().FindStringSubmatchIndex(value); at != nil && !strings.HasPrefix(value, "base64:") {
		rest = at[1]
		switch user, password := (span{at[2], at[3]}), (span{max(at[4], at[8]), max(at[5], at[9])}); {
		case password.start >= 0:
			parts = append(parts, password)
		case user.end > user.start: // A token in the place of the user.
			parts = append(parts, user)
		}
	} else if !settingsList.MatchString(value) {
		return nil
	}
	add := func(start, end int) {
		part := span{rest + start, rest + end}
		if len(parts) <= maxParts && !slices.ContainsFunc(parts, func(other span) bool { return part.start < other.end && other.start < part.end }) {
			parts = append(parts, part)
		}
	}
	for _, at := range namedSetting().FindAllStringSubmatchIndex(value[rest:], -1) {
		if quote := value[rest+at[2]]; at[3]-at[2] > 2 && (quote == '"' || quote == '\'') {
			at[2], at[3] = at[2]+1, at[3]-1
		}
		add(at[2], at[3])
	}
	if len(parts) == 0 && rest > 0 { // As in a webhook, any of the path may be the secret.
		for _, at := range urlField().FindAllStringIndex(value[rest:], -1) {
			if value[rest+at[1]-1] != '=' || rest+at[1] == len(value) {
				add(at[0], at[1])
			}
		}
	}
	for _, at := range longWord().FindAllStringIndex(value[rest:], -1) {
		if word := value[rest:][at[0]:at[1]]; len(parts) > 0 && looksRandom(word[strings.IndexByte(word, '=')+1:]) {
			add(at[0]+strings.IndexByte(word, '=')+1, at[1])
		}
	}
	if len(parts) > maxParts || len(parts) == 1 && parts[0] == (span{0, len(value)}) {
		return nil
	}
	return parts
}

func looksRandom(word string) bool {
	const shortest, fewestDigits = 16, 3
	count := 0
	for _, digit := range digits {
		count += strings.Count(word, string(digit))
	}
	return len(word) >= shortest && count >= fewestDigits
}
