package standin

import (
	"crypto/rand"
	mathrand "math/rand/v2"
	"strings"
	"unicode"
	"unicode/utf8"

	"bulkhead/internal/lazy"
)

const (
	digits = "0123456789"
	lower  = "abcdefghijklmnopqrstuvwxyz"
	upper  = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	// shortestAfterPrefix keeps most of a short password from passing for its prefix.
	shortestAfterPrefix = 12
)

var (
	// issuerPrefix matches sk_live_, ghp_, sk-ant-api03-, base64:, SG. and the few that have no separator.
	issuerPrefix = lazy.Regexp(`^(?:A[KS]IA|AIza|AGE-SECRET-KEY-1|(?:(?:[a-z]{2,7}\d{0,2}|[A-Z]{2,6})[_:.-]){1,3})`)
	hexDigits    = lazy.Regexp(`^(?:[0-9a-f-]+|[0-9A-F-]+)$`)
	uuid         = lazy.Regexp(`^(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	base32Text   = lazy.Regexp(`^[A-Z2-7]{16,}=*$`)
	// base64Tail is padded, or 32 or 64 bytes without padding.
	base64Tail = lazy.Regexp(`^(?:[\w+/-]{15,}={1,2}|[\w+/-]{43}|[\w+/-]{86})$`)
	// syntax is what a format needs to stay readable: escapes, and PEM's markers.
	syntax = lazy.Regexp(`\\(?:u[0-9a-fA-F]{4}|.)|-----(?:BEGIN|END) [A-Z0-9 ]+-----`)
)

// scramble returns a value of the same shape that differs from the given one.
func scramble(value string) string {
	var seed [32]byte
	rand.Read(seed[:])
	random := mathrand.New(mathrand.NewChaCha8(seed))
	if !utf8.ValidString(value) {
		noise := make([]byte, len(value))
		rand.Read(noise)
		return string(noise)
	}
	prefix := prefixOf(value)
	rest := value[len(prefix):]
	classes := classesOf(rest)
	for range 100 {
		if drawn := draw(random, rest, classes); drawn != rest && hasEach(drawn, classes) {
			return prefix + drawn
		}
	}
	// The value is all punctuation or syntax, so none of it may be kept.
	drawn := make([]byte, len(value))
	for string(drawn) == value || drawn[0] == 0 {
		for i := range drawn {
			drawn[i] = lower[random.IntN(len(lower))]
		}
	}
	return string(drawn)
}

// prefixOf returns a prefix only if what follows is long and looks random, as the words of a passphrase do not.
func prefixOf(value string) string {
	prefix := issuerPrefix().FindString(value)
	rest := value[len(prefix):]
	if len(rest) < shortestAfterPrefix || hexDigits.MatchString(value) || !strings.ContainsAny(rest, digits+upper) {
		return ""
	}
	return prefix
}

// classesOf returns the sets of characters that a value draws from. A rule for passwords may ask for each.
func classesOf(value string) (classes []string) {
	candidates := []string{digits, lower, upper}
	switch {
	case hexDigits.MatchString(value):
		candidates = []string{digits, lower[:6], upper[:6]}
	case base32Text.MatchString(value):
		candidates = []string{digits[2:8], upper}
	}
	for _, class := range candidates {
		if strings.ContainsAny(value, class) {
			classes = append(classes, class)
		}
	}
	return classes
}

func hasEach(value string, classes []string) bool {
	for _, class := range classes {
		if !strings.ContainsAny(value, class) {
			return false
		}
	}
	return true
}

func draw(random *mathrand.Rand, value string, classes []string) string {
	alphabet := strings.Join(classes, "")
	drawn := make([]byte, 0, len(value))
	for i, r := range value {
		switch {
		case r >= utf8.RuneSelf && !unicode.IsSpace(r):
			firstOfWidth := [...]rune{2: 'а', 3: '一', 4: '𐐀'} // Each starts a run of 32 letters.
			drawn = utf8.AppendRune(drawn, firstOfWidth[utf8.RuneLen(r)]+random.Int32N(32))
		case !unicode.IsLetter(r) && !unicode.IsDigit(r):
			drawn = utf8.AppendRune(drawn, r)
		case i == 0 && len(classes) > 1: // YAML would read 1e5 as a number.
			letters := strings.TrimLeft(alphabet, digits)
			drawn = append(drawn, letters[random.IntN(len(letters))])
		case i == 0 && alphabet == digits:
			drawn = append(drawn, digits[1+random.IntN(9)])
		default:
			drawn = append(drawn, alphabet[random.IntN(len(alphabet))])
		}
	}
	for _, kept := range syntax().FindAllStringIndex(value, -1) {
		copy(drawn[kept[0]:], value[kept[0]:kept[1]])
	}
	switch {
	case uuid.MatchString(value):
		const version, variant = 14, 19
		drawn[version], drawn[variant] = value[version], value[variant]
	case base64Tail.MatchString(value) && strings.Contains(alphabet, lower+upper): // Strict decoders want the spare bits zero.
		drawn[len(strings.TrimRight(value, "="))-1] = "AQgw"[random.IntN(4)]
	}
	return string(drawn)
}
