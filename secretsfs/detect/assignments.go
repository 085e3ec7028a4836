package detect

import (
	"bytes"
	"strings"

	"bulkhead/internal/lazy"
)

const (
	maxNameLength = 128
	// maxRescanned is the longest unquoted value that is searched for further names.
	maxRescanned = 256
)

var (
	lineEnds  = setOf("\r\n")
	shellEnds = setOf(" \t\r\n;&|<>)\"'`")
	// embeddedEnds end a value within a longer string, such as a query or a connection string.
	embeddedEnds = setOf(" \t\r\n;&,<>)]}\"'`\\")
	sentenceEnds = setOf(".,")

	// lead is what may come before the name of a setting that has its line to itself.
	lead = lazy.Regexp(`^(?:\x{FEFF})?[\s#;]*(?:- +|(?i:export|env|arg|set|setenv|readonly|local|fastcgi_param) +)?$`)
	// valueField follows a name that is itself a value, as in name="password" value="…".
	valueField = lazy.Regexp(`^["']?(?:</\w+>)?[\s,]+["'<]?value["']?[ \t]*[=:>][ \t]*|^</\w+><value>`)
	// annotation is a type between a name and its value.
	annotation = lazy.Regexp(`^(?:: *&?[A-Za-z]\w*| +string) *= *`)
	fallback   = lazy.Regexp(`^\$\{[\w.]+(?::?[-=]|:)`)
	variable   = lazy.Regexp(`\$[A-Za-z_{(]`)
	scheme     = lazy.Regexp(`^(?i:bearer|basic|token) +`)
)

// assignment looks for a value after the name that has a keyword at at.
func (s *scanner) assignment(at int) {
	if at < s.namesFrom || s.place.role == thirdParty {
		return
	}
	name := span{start: s.skipBack(at, nameBytes), end: s.skip(at, nameBytes)}
	s.namesFrom = name.end
	if name.end-name.start > maxNameLength || !oneOf(s.byteAt(name.end), " \t=:\"'`\\]>(<?,)\r\n") {
		return
	}
	value, least, ok := s.valueOf(name)
	if !ok {
		return
	}
	if value.quote == 0 && value.end-value.start > maxRescanned {
		s.namesFrom = value.end
	}
	if value.end-value.start >= minLength {
		text := s.at(name)
		s.named(ByName, text, max(least, s.place.needsFor(strings.TrimPrefix(text, "-D"))), value)
	}
}

// valueOf finds the value that is assigned to a name. Some forms of assignment are so common in other uses that they
// also require a minimum grade.
func (s *scanner) valueOf(name span) (value span, least grade, ok bool) {
	before, at := s.byteAt(name.start-1), name.end
	if s.has(name.start-2, "${") && s.byteAt(at) == ':' && s.byteAt(at+1) != '?' && s.byteAt(at+1) != '+' {
		value, ok = s.defaultOf(name.start - 2)
		return value, wordy, ok
	}
	if (quotes[before] || oneOf(before, " >")) && bytes.Contains(s.ahead(at, 60), []byte("value")) {
		if field := valueField().Find(s.ahead(at, 80)); field != nil {
			if field[len(field)-1] == '>' {
				return s.element(at + len(field))
			}
			return s.value(at+len(field), s.place.syntax >= settings, false)
		}
	}
	if before == '<' && s.byteAt(at) == '>' {
		return s.element(at + 1)
	}

	isQuoted := quotes[before] && (s.byteAt(at) == before || s.byteAt(at) == '\\' && s.byteAt(at+1) == before)
	if isQuoted {
		if at = s.until(at, quotes) + 1; s.byteAt(at) == '>' && s.place.syntax != prose {
			return s.element(at + 1)
		}
		if oneOf(s.byteAt(at), "])") {
			at++
		}
	}
	next := s.skip(at, blanks)
	if s.place.syntax == code && !isQuoted && oneOf(s.byteAt(next), ":s") {
		if typed := annotation().Find(s.ahead(at, 40)); typed != nil {
			return s.literal(at+len(typed), wordy)
		}
	}
	for _, operator := range []string{"==", "::", "://", "=~"} {
		if s.has(next, operator) {
			return span{}, 0, false
		}
	}
	for _, operator := range []string{"=>", ":=", "?=", "||=", "=", ":"} {
		if s.has(next, operator) {
			return s.assigned(name, isQuoted, operator, next)
		}
	}
	switch isArgument := isQuoted && s.byteAt(s.skipBack(name.start-1, blanks)-1) == '('; {
	case s.byteAt(name.start) == '-':
		return s.flagValue(name)
	case s.has(next, "||") || s.has(next, "??") || s.has(next, "?:") || s.has(next, "or "):
		return s.literal(s.skip(next+2, blanks), mixed)
	case isArgument && s.byteAt(next) == ',':
		return s.literal(s.skip(next+1, blanks), leastFor(isEnvStyle(s.at(name))))
	case s.byteAt(next) == '(' && !isQuoted && (s.has(name.start, "set") || bytes.Contains(s.text[name.start:name.end], []byte(".set"))):
		return s.literal(next+1, mixed)
	case next > at && !isQuoted:
		return s.afterSpace(name, next)
	}
	return span{}, 0, false
}

func leastFor(certain bool) grade {
	if certain {
		return wordy
	}
	return mixed
}

// assigned reads the value after an operator at at.
func (s *scanner) assigned(name span, isQuoted bool, operator string, at int) (span, grade, bool) {
	start := s.skip(at+len(operator), blanks)
	isTight := at == name.end && start == at+1
	before := s.byteAt(name.start - 1)
	switch {
	case quotes[before] && !isQuoted && s.byteAt(start) == before: // The string ends here: "password=" + value.
		return span{}, 0, false
	case operator == ":" && isQuoted && s.byteAt(s.skipBack(name.start-1, blanks)-1) == '?': // shown ? "text" : "password"
		return span{}, 0, false
	case operator == ":" && !isQuoted && at > name.end && start == at+1: // psql's :'variable'
		return span{}, 0, false
	case operator == "=" && at == name.end && !isTight && s.place.syntax == shell: // The value is empty, and a command follows.
		return span{}, 0, false
	case quotes[s.byteAt(start)] || s.byteAt(start) == '\\':
		return s.literal(start, wordy)
	case s.place.syntax == code && isTight && operator == "=" && (oneOf(before, "?&;") || quotes[before] || s.byteAt(name.start) == '-'):
		value, _, ok := s.value(start, false, true)
		return value, mixed, ok && !term.MatchString(s.at(value))
	case s.place.syntax == code:
		return s.literal(start, wordy)
	case operator == ":" && isTight && !s.startsLine(name.start): // A volume, an image or a scope.
		return span{}, 0, false
	case quotes[before] && !isQuoted && operator == "=" && s.place.syntax >= shell && s.startsLine(name.start-1): // - "PASSWORD=…"
		whole, ok := s.quoted(name.start - 1)
		if ok && whole.end > start && !bytes.Contains(s.text[start:whole.end], []byte(";")) {
			return span{start, whole.end, whole.quote}, wordy, true
		}
	}
	if isQuoted || s.startsLine(name.start) {
		return s.value(start, !isQuoted, isQuoted)
	}
	value, _, ok := s.value(start, false, s.place.syntax != shell || oneOf(before, "?&;,"))
	return value, leastFor(isTight || isEnvStyle(s.at(name))), ok
}

func (s *scanner) startsLine(at int) bool {
	before := s.text[max(0, at-60):at]
	newline := bytes.LastIndexByte(before, '\n')
	return (newline >= 0 || at <= 60) && lead().Match(before[newline+1:])
}

// literal reads a quoted string, which in Python or SQL may have a letter before it.
func (s *scanner) literal(at int, least grade) (span, grade, bool) {
	if oneOf(s.byteAt(at), "bruEN@") {
		at++
	}
	value, ok := s.quoted(at)
	if ok && value.quote == '`' && s.place.syntax == shell {
		return span{}, 0, false
	}
	return value, least, ok
}

// value reads a value with or without quotes. It may have the rest of its line, or be embedded in a longer string.
func (s *scanner) value(at int, ownsLine, embedded bool) (span, grade, bool) {
	switch c := s.byteAt(at); {
	case quotes[c] || s.place.syntax == code && !embedded:
		return s.literal(at, wordy)
	case s.has(at, "${"):
		value, ok := s.defaultOf(at)
		return value, wordy, ok
	case oneOf(c, "{[") || oneOf(c, "*&!|>#") && blanks[s.byteAt(at-1)] && s.byteAt(s.skipBack(at, blanks)-1) == ':': // YAML's syntax
		return span{}, 0, false
	case embedded:
		return s.bare(at, embeddedEnds), wordy, true
	case ownsLine && s.place.syntax >= settings:
		line := s.text[at:s.until(at, lineEnds)]
		for _, comment := range []string{" #", "\t#", " ;", " \\"} {
			line, _, _ = bytes.Cut(line, []byte(comment))
		}
		return span{start: at, end: at + len(bytes.TrimRight(line, " \t"))}, wordy, true
	}
	return s.bare(at, shellEnds), wordy, true
}

func (s *scanner) bare(at int, ends *byteSet) span {
	end := s.until(at, ends)
	if s.place.syntax == prose {
		end = max(at, s.skipBack(end, sentenceEnds))
	}
	return span{start: at, end: end}
}

// defaultOf reads the default in ${NAME:-default}.
func (s *scanner) defaultOf(at int) (span, bool) {
	start := at + len(fallback().Find(s.ahead(at, maxNameLength)))
	if start == at || oneOf(s.byteAt(start), "?+$") {
		return span{}, false
	}
	if value, ok := s.quoted(start); ok {
		return value, true
	}
	length := bytes.IndexAny(s.ahead(start, maxRescanned), "}\r\n")
	return span{start: start, end: start + length}, length > 0 && s.text[start+length] == '}'
}

// element reads the text of an XML element.
func (s *scanner) element(at int) (span, grade, bool) {
	if s.has(at, "<![CDATA[") {
		at += len("<![CDATA[")
		length := bytes.Index(s.ahead(at, maxRescanned), []byte("]]>"))
		return span{at, at + length, '\''}, wordy, length > 0
	}
	end := at + max(0, bytes.IndexAny(s.ahead(at, 4*maxRescanned), "<\r\n"))
	return span{at, end, '\''}, leastFor(s.place.syntax == settings), s.has(end, "</")
}

// afterSpace reads the value of a directive, as in "requirepass …", or of SQL's PASSWORD '…'.
func (s *scanner) afterSpace(name span, at int) (span, grade, bool) {
	isPassword := bytes.EqualFold(s.text[name.start:name.end], []byte("password"))
	if isPassword && s.byteAt(at) == '\'' && s.followsRole(name.start) {
		return s.literal(at, wordy)
	}
	isDockerfile := s.place.syntax == shell && s.has(name.start-4, "ENV ")
	if !isDockerfile && (s.place.syntax != directives || !s.startsLine(name.start)) {
		return span{}, 0, false
	}
	value, ok := s.quoted(at)
	after := value.end + 1
	if !ok {
		value = span{start: at, end: s.until(at, spaces)}
		if after = value.end; s.byteAt(value.end-1) == ';' {
			value.end--
		}
	}
	isComment := bytes.ContainsAny(s.text[s.skipBack(name.start, commentBytes):name.start], "#;")
	return value, leastFor(!isComment), value.end > value.start && oneOf(s.byteAt(s.skip(after, blanks)), "\r\n;#")
}

var (
	spaces       = setOf(" \t\r\n")
	commentBytes = setOf(" \t#;")
	roleBefore   = lazy.Regexp(`(?i)\b(?:user|role|login|with|encrypted|set)\b[^;]*$`)
)

func (s *scanner) followsRole(at int) bool { return roleBefore().Match(s.text[max(0, at-100):at]) }

// named adds a value as a hit if it has the grade that its name needs.
func (s *scanner) named(rule, name string, needs grade, value span) {
	if needs == unreachable {
		return
	}
	if value.quote == '"' && s.has(value.start, "${") {
		if inner, ok := s.defaultOf(value.start); ok {
			value = inner
		}
	}
	value.start += len(scheme().Find(s.text[value.start:value.end]))
	text := s.at(value)
	if s.place.syntax == shell && value.quote != '\'' && variable.MatchString(text) {
		return
	}
	if got := gradeOf(text); got >= needs && (got > wordy || rule == inCommand || strings.HasPrefix(name, "-") && value.quote != 0 || isPlausibleWord(name, text)) {
		s.byName = append(s.byName, Hit{Rule: rule, Name: name, Offset: value.start, Value: text})
	}
}

// isPlausibleWord distinguishes a weak password from a label, or from the name of a variable or of a secret that is
// stored elsewhere.
func isPlausibleWord(name, value string) bool {
	hasBreaks := len(wordsOf(value)) > 1
	if isEnvStyle(name) {
		return !isCredentialTerm(value) || !hasBreaks || !isEnvStyle(value)
	}
	t := charStatsOf(value)
	return t.spaces == 0 && !strings.Contains(value, "/") && (!t.foreign || t.digits > 0) && (!isCredentialTerm(value) || !hasBreaks)
}
