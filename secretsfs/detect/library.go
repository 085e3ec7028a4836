package detect

import (
	"bytes"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
	betterleaks "github.com/betterleaks/betterleaks/config"

	"bulkhead/internal/lazy"
)

// libraryRule is the part of a betterleaks rule that is used. Its engine is not: that
// would compile every pattern at once, and its filters need a tokenizer in memory.
type libraryRule struct {
	ID, Regex, Path, Confidence string
	Keywords                    []string
	SkipReport                  bool
}

// unusedRules match more than the credential, match what is public, or have a form in ownForms.
var unusedRules = wordSet(`private-key jwt jwt-base64 age-secret-key curl-auth-header curl-auth-user gcp-service-account gcp-application-default-credentials
	mongodb-connection-string azure-app-configuration-connection-string azure-servicebus-connection-string sidekiq-sensitive-url slack-webhook-url
	microsoft-teams-webhook gitlab-session-cookie aws-amazon-bedrock-api-key-short-lived flutterwave-public-key posthog-project-api-key
	devcycle-client-sdk-key devcycle-mobile-sdk-key`)

// libraryForms returns the tokens that betterleaks knows.
func libraryForms() (forms []*form) {
	var file struct{ Rules []libraryRule }
	if _, err := toml.Decode(betterleaks.DefaultConfig, &file); err != nil {
		panic(err) // The text is part of the program, and a test reads it.
	}
	for _, rule := range file.Rules {
		if rule.Confidence == "high" && !rule.SkipReport && rule.Path == "" && !unusedRules[rule.ID] {
			name, _, _ := strings.Cut(rule.ID, ".")
			keywords := slices.DeleteFunc(rule.Keywords, func(keyword string) bool { return len(keyword) < 3 })
			forms = append(forms, &form{rule: name, keywords: keywords, pattern: lazy.Regexp(rule.Regex)})
		}
	}
	return forms
}

const (
	minTokenLength = 20
	// maxWordLength is beyond any token. A longer word is encoded data.
	maxWordLength = 8192
)

var tokenBytes = setOf(alphanumerics + "_-+/=.~$:!")

// inWord tries a library's form on the word that has one of its keywords at at. It takes only
// a token that has the keyword in itself: to judge a value by the name before it is the job of assignment.
func (f *form) inWord(s *scanner, at int) {
	if at >= s.word.end {
		s.word = span{start: s.skipBack(at, tokenBytes), end: s.skip(at, tokenBytes)}
	}
	word := s.text[s.word.start:s.word.end]
	if len(word) < minTokenLength || len(word) > maxWordLength || at < s.formsFrom[f] || !hasNoise(word) || s.inBlob(at) && len(word) > 200 {
		return
	}
	s.readUpTo(f, s.word.end)
	for _, found := range f.pattern().FindAllSubmatchIndex(word, -1) {
		value := span{start: s.word.start + found[0], end: s.word.start + found[1]}
		if len(found) > 2 && found[2] >= 0 {
			value = span{start: s.word.start + found[2], end: s.word.start + found[3]}
		}
		if f.isIssued(s, value) {
			s.byForm = append(s.byForm, Hit{Rule: f.rule, Offset: value.start, Value: s.at(value)})
		}
	}
}

// hasNoise is a cheap test that saves running a pattern on most identifiers and paths: a token has digits, or many
// capitals.
func hasNoise(word []byte) bool {
	noise := 0
	for _, c := range word {
		if isDigit(c) {
			noise += 3
		} else if isUpper(c) {
			noise++
		}
		if noise >= 6 {
			return true
		}
	}
	return false
}

func (f *form) isIssued(s *scanner, value span) bool {
	lower := bytes.ToLower(s.text[value.start:value.end])
	for _, keyword := range f.keywords {
		if !bytes.Contains(lower, []byte(keyword)) {
			continue
		}
		// A prefix of a few letters is also the start of some line of base64.
		isWeak := len(keyword) <= 5 && !strings.ContainsAny(keyword, "_-.~:")
		if isWeak && (s.place.role >= sample || base64Like[s.byteAt(value.start-1)] || s.inWrappedBlob(value)) {
			return false
		}
		text := s.at(value)
		return isToken(s, value.start, value) && charStatsOf(text).isRandom(text)
	}
	return false
}

// inWrappedBlob reports whether a value is a line that follows a full line of base64.
func (s *scanner) inWrappedBlob(value span) bool {
	end := s.skipBack(value.start, spaces)
	return end < value.start && end-s.skipBack(end, base64Like) >= 60
}
