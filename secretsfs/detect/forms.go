package detect

import (
	"bytes"
	"encoding/base64"
	"strings"

	"bulkhead/internal/lazy"
)

// A form is a pattern that identifies a credential without a name. If it has a group, that group is the value.
type form struct {
	rule     string
	keywords []string
	pattern  lazy.Pattern
	// accept judges a match that starts at at.
	accept func(s *scanner, at int, value span) bool
}

// newForm takes a pattern that starts with one of its keywords.
func newForm(rule string, accept func(*scanner, int, span) bool, pattern string, keywords ...string) *form {
	return &form{rule, keywords, lazy.Regexp(`^(?:` + pattern + `)`), accept}
}

// ownForms are what a library of token rules does not cover, and the commonest tokens, whose patterns here allow for newer lengths.
var ownForms = []*form{
	newForm(PrivateKey, isOwnKey, `-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----(?:[\s"'+,.]|\\+[rn]|[A-Z][A-Za-z]+(?:-[A-Z][a-z]+)?: (?:-?[^\n\\-])*)*[A-Za-z0-9+/]{40}(?:[A-Za-z0-9+/=]|(?:\s|\\+[rn])+[A-Za-z0-9+/=]{16})*`, "-----BEGIN "),
	newForm(PrivateKey, isOwnKey, `AGE-SECRET-KEY-1[0-9A-Z]{58}`, "AGE-SECRET-KEY-1"),
	newForm(PrivateKey, isOwnKey, `"PrivateKey": *"(MI[IG][\w+/=]{100,})"`, `"PrivateKey"`), // acme.json
	newForm(PrivateKey, isEncodedKey, `LS0tLS1CRUdJTi[\w+/=]{100,}`, "LS0tLS1CRUdJTi"),
	newForm("aws-key", isToken, `(?:AKIA|ASIA)[A-Z2-7]{16}\b`, "AKIA", "ASIA"),
	newForm("github-token", isToken, `gh[opusr]_[A-Za-z0-9]{36,}|github_pat_\w{60,}`, "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"),
	newForm("gitlab-token", isToken, `glpat-[\w-]{20,}`, "glpat-"),
	newForm("stripe-key", isToken, `[sr]k_live_[A-Za-z0-9]{10,}|whsec_[A-Za-z0-9+/]{24,}=*`, "sk_live_", "rk_live_", "whsec_"),
	newForm("slack-token", isToken, `xox[abprs]-\d[\w-]{18,}`, "xox"),
	newForm("slack-token", isToken, `hooks\.slack\.com/services/T\w+/B\w+/(\w{20,})`, "hooks.slack.com"),
	newForm("discord-webhook", isToken, `discord(?:app)?\.com/api/webhooks/\d+/([\w-]{60,})`, "discord.com/api/webhooks", "discordapp.com/api/webhooks"),
	newForm("model-key", isToken, `sk-(?:ant|proj|svcacct)-[\w-]{30,}`, "sk-ant-", "sk-proj-", "sk-svcacct-"),
	newForm("google-key", isToken, `AIza[\w-]{35}|GOCSPX-[\w-]{24,}`, "AIza", "GOCSPX-"),
	newForm("sendgrid-key", isToken, `SG\.[\w-]{22}\.[\w-]{43}`, "SG."),
	newForm("registry-token", isToken, `npm_[A-Za-z0-9]{36}|pypi-AgE[\w-]{50,}|dckr_pat_[\w-]{20,}`, "npm_", "pypi-AgE", "dckr_pat_"),
	newForm("registry-token", isLogin, `"auth": *"([A-Za-z0-9+/=]{12,})"`, `"auth"`),
	newForm("jwt", isOwnToken, `eyJ[\w-]{12,200}\.eyJ[\w-]{8,}\.[\w-]{20,}`, "eyJ0", "eyJh", "eyJr"),
	newForm("authorization-header", isOwnToken, `(?:Bearer|(?i:authorization)["']?[ :=>,]+["']?(?i:bearer|token|api-?key|bot)) +([\w.~+/|-]{12,}=*)`, "Bearer ", "authorization"),
	newForm("authorization-header", isLogin, `Basic +([A-Za-z0-9+/]{11,}=*)`, "Basic "),
	newForm(inURL, isURLPassword, `://[^\s:/@"'<>]*:([^\s/"<>`+"`"+`]*[^\s/"'<>@`+"`"+`])@[\w\[$]`, "://"),
	newForm(inURL, isURLToken, `://([\w-]{20,})(?::|:x-oauth-basic)?@\w`, "://"),
	newForm(inCommand, isPassword, `(?i:identified(?: +(?:with|via) +\w+)? +by) +\\?['"]([^'"\n\\]+)\\?['"]`, "identified "),
	newForm(inCommand, isPassword, ` on (?:[~&+-]\S+ ){0,8}>(\S+)`, " on >", " on ~"), // A Redis ACL
}

var goDSN = lazy.Regexp(`(?:^|[\s"'=` + "`" + `])[\w.-]+:([^\s"']+)$`)

// beforeNetwork reads the password in the user:password@tcp(host) of Go's MySQL driver.
func (s *scanner) beforeNetwork(at int) {
	start := max(0, at-maxNameLength)
	if found := goDSN().FindSubmatchIndex(s.text[start:at]); found != nil {
		if value := (span{start: start + found[2], end: at}); !s.has(value.start, "//") && isURLPassword(s, at, value) {
			s.byForm = append(s.byForm, Hit{Rule: inURL, Offset: value.start, Value: s.at(value)})
		}
	}
}

// atKeyword tries a form at one of its keywords.
func (f *form) atKeyword(s *scanner, at int) {
	if at < s.formsFrom[f] || f.rule == inURL && s.byteAt(s.until(at+len("://"), authorityEnds)) != '@' {
		return
	}
	found := f.pattern().FindSubmatchIndex(s.text[at:])
	if found == nil {
		return
	}
	s.readUpTo(f, at+found[1])
	if value := (span{start: at + found[len(found)-2], end: at + found[len(found)-1]}); f.accept(s, at, value) {
		s.byForm = append(s.byForm, Hit{Rule: f.rule, Offset: value.start, Value: s.at(value)})
	}
}

var authorityEnds = setOf("@/ \t\r\n\"<>")

func (s *scanner) readUpTo(f *form, end int) {
	if s.formsFrom == nil {
		s.formsFrom = map[*form]int{}
	}
	s.formsFrom[f] = end
}

// isOwnKey leaves out the keys that packages bring for their tests.
func isOwnKey(s *scanner, _ int, _ span) bool { return !s.place.installed }

// isEncodedKey tells a PEM key in base64 from a certificate.
func isEncodedKey(s *scanner, at int, value span) bool {
	header, _ := base64.StdEncoding.DecodeString(string(s.ahead(at, 56))) // What was decoded before an error will do.
	return isOwnKey(s, at, value) && bytes.Contains(header, []byte("PRIVATE KEY"))
}

var madeUp = lazy.Regexp(`(?i)xxxxx|example|your[_-]?(?:api|key|token)|placeholder`)

func isToken(s *scanner, at int, value span) bool {
	return !s.inBlob(at) && !madeUp().Match(s.text[value.start:value.end])
}

// inBlob reports whether at is in the middle of base64 data, where any prefix turns up by chance.
func (s *scanner) inBlob(at int) bool {
	const least = 24
	for back := 1; back <= least; back++ {
		if !base64Like[s.byteAt(at-back)] {
			return false
		}
	}
	return gradeOf(string(s.text[at-least:at])) == random
}

// isOwnToken is for the forms that anyone can issue, of which packages have many examples.
func isOwnToken(s *scanner, at int, value span) bool {
	return isToken(s, at, value) && gradeOf(s.at(value)) >= max(mixed, s.place.needs(likely, true))
}

// isLogin accepts user:password in base64.
func isLogin(s *scanner, _ int, value span) bool {
	login, err := base64.StdEncoding.DecodeString(s.at(value))
	_, secret, ok := strings.Cut(string(login), ":")
	return err == nil && ok && !charStatsOf(secret).foreign && gradeOf(secret) >= s.place.needs(password, true)
}

func isPassword(s *scanner, _ int, value span) bool {
	text := s.at(value)
	return gradeOf(text) >= s.place.needs(password, true) && (s.place.syntax != shell || !variable.MatchString(text))
}

var exampleHost = lazy.Regexp(`^@(?:[\w-]+\.)*example\.`)

func isURLPassword(s *scanner, at int, value span) bool {
	needs := s.place.needs(password, true)
	if s.place.role == ordinary && s.place.syntax == code && !exampleHost().Match(s.ahead(value.end, 80)) {
		needs = wordy // The URL leaves no doubt about what it is.
	}
	text := s.at(value)
	got := gradeOf(text)
	return text != "x-oauth-basic" && got >= needs && (got > wordy || isPlausibleWord("PASSWORD", text)) && (got == random || !strings.HasPrefix(text, "$"))
}

func isURLToken(s *scanner, _ int, value span) bool {
	return s.place.role != thirdParty && gradeOf(s.at(value)) == random
}
