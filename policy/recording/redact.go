package recording

import (
	"regexp"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

const redacted = "<redacted>"

var (
	secretOption = regexp.MustCompile(`(?i)\.(Config|Options|DriverOpts|Attrs)\W.*(token|pass|secret|credential|key|auth)`)
	urlLogin     = regexp.MustCompile(`(://)[^/\s]*(@)`)
	// As in a volume's o=user=me,password=… or a URL's ?token=….
	inlinePassword = regexp.MustCompile(`(?i)((?:token|pass|secret|credential|key|signature)[\w.-]*=)[^,&]+`)
	envChange      = regexp.MustCompile(`(?is)(\bENV\s).*`)
)

// redact changes decoded JSON in place, and notes each field that lost something. A list's items have the list's path.
func (e *Entry) redact(path ast.Ref, value any) any {
	switch value := value.(type) {
	case map[string]any:
		for key, field := range value {
			value[key] = e.redact(path.Append(ast.StringTerm(key)), field)
		}
	case []any:
		for i, item := range value {
			value[i] = e.redact(path, item)
		}
	case string:
		if value == "" {
			break
		}
		kept := withoutSecret(path.String(), value)
		if kept != value {
			e.LeftOut = append(e.LeftOut, path.String())
		}
		return kept
	}
	return value
}

func withoutSecret(field, text string) string {
	switch {
	case field == "input.body.Env":
		if name, _, hasValue := strings.Cut(text, "="); hasValue {
			return name + "=" + redacted
		}
	case field == "input.body.username", strings.HasPrefix(field, "input.params.buildargs"), secretOption.MatchString(field):
		return redacted
	case field == "input.params.changes":
		text = envChange.ReplaceAllString(text, "${1}"+redacted)
	}
	return withoutPasswords(text)
}

func withoutPasswords(text string) string {
	return inlinePassword.ReplaceAllString(urlLogin.ReplaceAllString(text, "${1}"+redacted+"${2}"), "${1}"+redacted)
}
