// Package detect recognizes likely credentials: by the form that their issuer
// gives them, and by the name that they are stored under. It is a net with
// holes, and finds neither an unnamed random string nor anything encoded.
package detect

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"bulkhead/internal/lazy"
	"bulkhead/secretsfs/reference"
)

const (
	// ByName is the rule for a value that only its name gives away.
	ByName = "credential-name"
	// PrivateKey is the rule for a key that no random value can stand in for.
	PrivateKey = "private-key"
)

// Hit is one likely credential.
type Hit struct {
	Rule string
	// Name is the variable or setting that holds it, if that is known.
	Name string
	// Line and Offset say where in a file's content Value starts.
	Line, Offset int
	// Value is the credential's bytes as they stand in the text. It must not be shown.
	Value string
}

// A form is tried only on text that holds one of its clues. If its pattern has a group, that is the value.
type form struct {
	rule    string
	clues   []string
	pattern lazy.Pattern
}

func newForm(rule, pattern string, clues ...string) form {
	return form{rule, clues, lazy.Regexp(pattern)}
}

var forms = []form{
	newForm(PrivateKey, `-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----[^-]{64,}|Proc-Type: 4,ENCRYPTED\s+DEK-Info: [^\n]+`, "PRIVATE KEY"),
	newForm(PrivateKey, `AGE-SECRET-KEY-1[0-9A-Z]{58}`, "AGE-SECRET-KEY"),
	newForm(PrivateKey, `"(?:PrivateKey|key)": *"((?:MI[IG]|LS0tLS1CRUdJTi)[\w+/=]{100,})"`, `"PrivateKey"`, "LS0tLS1CRUdJTi"), // acme.json
	newForm("aws-key", `(?:AKIA|ASIA)[A-Z2-7]{16}\b`, "AKIA", "ASIA"),
	newForm("github-token", `gh[opusr]_[A-Za-z0-9]{36}|github_pat_\w{60,}`, "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"),
	newForm("gitlab-token", `glpat-[\w-]{20,}`, "glpat-"),
	newForm("stripe-key", `[sr]k_live_[A-Za-z0-9]{10,}|whsec_[A-Za-z0-9]{24,}`, "k_live_", "whsec_"),
	newForm("slack-token", `xox[abprs]-\d[\w-]{18,}|hooks\.slack\.com/services/T\w+/B\w+/\w{20,}`, "xox", "hooks.slack.com"),
	newForm("model-key", `sk-(?:ant|proj|svcacct)-[\w-]{30,}`, "sk-ant-", "sk-proj-", "sk-svcacct-"),
	newForm("google-key", `AIza[\w-]{35}|GOCSPX-[\w-]{24,}`, "AIza", "GOCSPX-"),
	newForm("sendgrid-key", `SG\.[\w-]{22}\.[\w-]{43}`, "SG."),
	newForm("registry-token", `npm_[A-Za-z0-9]{36}|pypi-AgE[\w-]{50,}|dckr_pat_[\w-]{20,}`, "npm_", "pypi-AgE", "dckr_pat_"),
	newForm("registry-token", `"auth": *"([A-Za-z0-9+/=]{12,})"`, `"auths"`),
	newForm("password-in-url", `://[^\s:/@"']*:([^\s/@"']+)@[\w\[]`, "@"),
}

var (
	secretName = lazy.Regexp(`(?i)passw(or)?d|passphrase|secret|credential|(api|access|private|master|license)key|token\b|token_|(^|[_.-])(pass|pwd|pw|key|salt|dsn)s?($|[_.-])`)
	// publicName is about a secret without being one.
	publicName = lazy.Regexp(`(?i)^(old)?pwd$|public|publishable|gpg_?key|site_?key|(cache|primary|foreign|sort|routing|partition)_?key|proxy_pass|` +
		`(file|path|dir|name|[_.-]id|url|uri|endpoint|host|port|user|type|method|header|prefix|length|size|ttl|timeout|lifetime|expiry|algorithm|encryption|enabled|policy|ref)$`)
	// noValue is a switch, a count, a path, a template or a gap to fill in.
	noValue = lazy.Regexp(`(?i)^(|true|false|yes|no|on|off|null|none|\d{1,4}[a-z]?|(~|\.\.?)?/[a-z0-9_./-]*|\$\$?[a-z_]+|<.*>|%.*%|%[sv]|\{.*\}|\[\]?)$|\$[{(]|\{\{`)
	// wellKnown passwords protect nothing, so hiding them would not either.
	wellKnown = lazy.Regexp(`(?i)^(pass|passw(or)?d|secret|postgres|mysql|root|admin|guest|test|dev|demo|example|change.?me|your[_-].*|x+|\*+)$|EXAMPLE$`)

	setting    = lazy.Regexp(`(?m)([A-Za-z_][\w.-]*)["']?[ \t]*[:=][ \t]*(?:"([^"\n]*)"|'([^'\n]*)'|([^\s"'\[{*&][^\s"']*))`)
	configFile = lazy.Regexp(`(?i)^\.?env($|[._-])|^\.?(npmrc|pypirc|s3cfg|credentials|dockerfile|bulkheadfile|rediaccfile)$|\.(env|ya?ml|json|toml|ini|conf|cfg|cnf|properties|tfvars)$`)
	// notConfig has settings' names with prose or samples for values.
	notConfig = lazy.Regexp(`(?i)(^|/)(locales?|i18n|lang|translations)/|[.-]lock\.|(^|/)(package|composer)\.json$|\.(example|sample|dist|template)(\.|$)`)
)

// minLength is the shortest value that a name alone makes a finding.
const minLength = 6

// IsCredential reports whether a variable is one to keep in the store, however weak its value.
func IsCredential(name, value string) bool {
	return !reference.In(value) && (named(name, value) || len(byForm([]byte(value))) > 0)
}

func named(name, value string) bool {
	return secretName.MatchString(name) && !publicName.MatchString(name) && !noValue.MatchString(value) && !reference.In(value)
}

func worthHiding(name, value string) bool {
	return named(name, value) && len(value) >= minLength && !wellKnown.MatchString(value)
}

// InVariable returns what one environment variable holds.
func InVariable(name, value string) []Hit {
	hits := byForm([]byte(value))
	if len(hits) == 0 && worthHiding(name, value) {
		hits = []Hit{{Rule: ByName, Value: value}}
	}
	for i := range hits {
		hits[i].Name, hits[i].Line = name, 0
	}
	return hits
}

// InArgs returns what a command line holds.
func InArgs(args []string) (hits []Hit) {
	for i, arg := range args {
		name, value, joined := strings.Cut(arg, "=")
		if !joined {
			name, value = "", arg
			if i > 0 && strings.HasPrefix(args[i-1], "--") {
				name = args[i-1]
			}
		}
		hits = append(hits, InVariable(name, value)...)
	}
	return hits
}

// IsDistinctive reports whether a value is so unlikely that every occurrence of it, anywhere, is this credential.
func IsDistinctive(value string) bool {
	return len(value) >= 12 && strings.ContainsAny(value, "0123456789") && !wellKnown.MatchString(strings.TrimRight(value, "0123456789"))
}

// InFile returns what a text file holds. Names count only in files of settings.
func InFile(name string, content []byte) []Hit {
	hits := byForm(content)
	if !configFile.MatchString(path.Base(name)) || notConfig.MatchString(name) {
		return hits
	}
	number, offset := 0, 0
	for line := range bytes.Lines(content) {
		number++
		for _, at := range setting().FindAllSubmatchIndex(line, -1) {
			start, end := max(at[4], at[6], at[8]), max(at[5], at[7], at[9])
			name, value := string(line[at[2]:at[3]]), string(line[start:end])
			if i := slices.IndexFunc(hits, func(hit Hit) bool { return hit.Line == number && strings.Contains(value, hit.Value) }); i >= 0 {
				hits[i].Name = name
			} else if worthHiding(name, value) && len(hits) < maxHits {
				hits = append(hits, Hit{ByName, name, number, offset + start, value})
			}
		}
		offset += len(line)
	}
	slices.SortStableFunc(hits, func(a, b Hit) int { return a.Line - b.Line })
	return hits
}

// maxHits bounds what one file yields for one rule.
const maxHits = 200

func byForm(content []byte) (hits []Hit) {
	for _, f := range forms {
		if !slices.ContainsFunc(f.clues, func(clue string) bool { return bytes.Contains(content, []byte(clue)) }) {
			continue
		}
		for _, at := range f.pattern().FindAllSubmatchIndex(content, maxHits) {
			start, end := at[len(at)-2], at[len(at)-1]
			value := string(content[start:end])
			if !noValue.MatchString(value) && !wellKnown.MatchString(value) && !reference.In(value) {
				hits = append(hits, Hit{Rule: f.rule, Line: LineAt(content, start), Offset: start, Value: value})
			}
		}
	}
	return hits
}

// LineAt returns the number of the line that an offset is in.
func LineAt(content []byte, offset int) int { return 1 + bytes.Count(content[:offset], []byte("\n")) }
