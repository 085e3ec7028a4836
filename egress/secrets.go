package egress

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"html"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// minEncoded is the shortest piece of base64 that is taken for a value, not for chance.
const minEncoded = 8

// notInToken matches what the usual keys do not hold, even escaped.
var notInToken = regexp.MustCompile(`[^\w+/=.~%\\:|-]`)

// secrets are the texts that must not reach the fork, longest first.
type secrets struct {
	texts []secretText
	// starts marks the bytes that a text begins with.
	starts [256]bool
	// unusual is set if a text is more than a token.
	unusual bool
}

type secretText struct{ text, standIn []byte }

// newSecrets has each value in the forms in which servers commonly echo one.
func newSecrets(credentials []Credential) *secrets {
	s := &secrets{}
	for _, credential := range credentials {
		value := string(credential.Value)
		quoted, _ := json.Marshal(value) // A string always encodes.
		inJSON := string(quoted[1 : len(quoted)-1])
		plainJSON := strings.NewReplacer(`\u003c`, "<", `\u003e`, ">", `\u0026`, "&").Replace(inJSON)
		for _, form := range []string{
			value, inJSON, plainJSON, strings.ReplaceAll(plainJSON, "/", `\/`), url.QueryEscape(value), url.PathEscape(value), html.EscapeString(value),
		} {
			s.add(form, credential.Reference)
		}
		// Inside a longer base64 text, a value has one of three encodings, depending on its offset.
		for skip := range min(3, len(value)) {
			whole := credential.Value[skip:][:(len(value)-skip)/3*3]
			if encoded := base64.StdEncoding.EncodeToString(whole); len(encoded) >= minEncoded {
				s.add(encoded, credential.Reference)
			}
		}
	}
	return s
}

func (s *secrets) add(text, standIn string) {
	if text != "" && !slices.ContainsFunc(s.texts, func(t secretText) bool { return string(t.text) == text }) {
		s.texts = append(s.texts, secretText{[]byte(text), []byte(standIn)})
		slices.SortStableFunc(s.texts, func(a, b secretText) int { return len(b.text) - len(a.text) })
		s.starts[text[0]], s.unusual = true, s.unusual || notInToken.MatchString(text)
	}
}

// scrub replaces the secrets in data. If more is to come, it holds back an end that may begin one.
func (s *secrets) scrub(data []byte, more bool) (clean, held []byte) {
	end := len(data)
	if more {
		end = s.safeEnd(data)
	}
	copied, i := 0, 0
	for i < end {
		found := -1
		if s.starts[data[i]] {
			found = slices.IndexFunc(s.texts, func(t secretText) bool { return bytes.HasPrefix(data[i:], t.text) })
		}
		if found < 0 {
			i++
			continue
		}
		clean = append(append(clean, data[copied:i]...), s.texts[found].standIn...)
		i += len(s.texts[found].text)
		copied = i
	}
	return append(clean, data[copied:i]...), data[i:]
}

// safeEnd decides how much to hold back from the character classes of the last bytes, not from whether they match a
// secret. Otherwise a client could have a guess echoed, and learn from the delay that the guess is the start of a
// secret.
func (s *secrets) safeEnd(data []byte) int {
	end := len(data)
	for ; len(s.texts) > 0 && end > 0 && len(data)-end < len(s.texts[0].text)-1; end-- {
		if last := data[end-1]; last == '\n' || !s.unusual && notInToken.Match([]byte{last}) {
			break
		}
	}
	return end
}

func (s *secrets) hide(text string) string {
	if s == nil {
		return text
	}
	clean, _ := s.scrub([]byte(text), false)
	return string(clean)
}
