package detect

import (
	"strings"

	"bulkhead/internal/lazy"
	"bulkhead/internal/reference"
)

// grade is how much a value looks like a credential by itself.
type grade int

const (
	// harmless is a placeholder, a path, a stock password or something too short to hide.
	harmless grade = iota
	// wordy is words, and whatever else could as well be an identifier.
	wordy
	// mixed has digits or symbols among its letters, as a password that a person made up does.
	mixed
	// random is what a generator makes.
	random
	unreachable
)

const (
	minLength       = 6
	minRandomLength = 16
)

var (
	// placeholder is a switch, a count, a template or a gap to fill in.
	placeholder = lazy.Regexp(`^(?:(?i:true|false|yes|no|on|off|null|nil|none|undefined|(?:en|dis)abled?|required|optional|string|boolean|always|never|\d{1,4}(?:[a-z]|ms|min|days?)?)|` +
		`\$\$?(?:[A-Za-z_]+\d?|[A-Z_][A-Z\d_]*|[a-z\d]+_[a-z\d_]+|\d)|<.*>|%.*%|@\w+@|__\w+__|\{.*\}|\[.*\]|\(.*\)|\+.*\+|\..*\.|!\w+|(?i:env|file|vault|secret|ref\+\w+):.*)$|^\$\$?[{(]|^#\{|^ENC[(\[]`)
	// template has a part that is filled in later. A long random value may match by chance.
	template = lazy.Regexp(`\$\{[A-Za-z_][\w.]*(?:[}:\[-]|$)|\$\([a-zA-Z_]{2,}[ )]|\{\{.*\}\}|[#$]\{\w.*\}|\{\$?[A-Za-z_][\w.]*\}|<%|<\?|%\(\w+\)s|(?:^|[\s:=/_-])%[sdvq](?:$|\W)|<[A-Za-z][\w -]+>|\.\.\.|…|\*\*\*|(?i:xxxx)`)
	// wellFormed is the templates and regular expressions that are unlikely to be chance.
	wellFormed = lazy.Regexp(`\$\{(?:[A-Z_]{2}|[a-z_]{4})|\$\([a-z]{3}|\{\{.*\}\}|[#$]\{[\w.]{2,}[}(:]|a-[zf]|A-Z|0-9|^\$\w+$|^[\w.$]+\([\w.,$()]*\)$`)
	location   = lazy.Regexp(`^(?:(?:~|\.\.?)?/[a-z0-9_./-]*|(?:~|\.\.?|/(?:etc|var|run|usr|opt|home|srv|tmp|app|data|mnt|root|certs|config))/\S*|[A-Za-z]:\\.*|[a-z][\w+.:-]*://.*|arn:aws.*|` +
		`[\w./-]+\.(?:pem|key|crt|p12|pfx|jks|json|txt|ya?ml|php|js|ts|py|html|conf|env|sh|gpg|asc|pub))$`)
	// stock passwords protect nothing, so hiding them would not either.
	stock = lazy.Regexp(`(?i)^(?:pass|passw(?:or)?d|secret|postgres|mysql|root|admin|guest|test|dev|demo|example|default|redacted|filtered|hidden|change.?(?:me|it|this)|x+|0+|\*+)$|` +
		`^(?:your|replace|insert|enter)(?:[ _-]|(?-i:[A-Z][a-z]))|[ _-]here$|EXAMPLE(?:KEY)?$`)
	// common is the stem of a password that many people choose, or of a name that a stack also uses for something else.
	common = lazy.Regexp(`(?i)^(?:(?:my|super|top|the|db|root|admin|user|test|dev|demo|app|change|me|it|pass|word|secret|key|token|example|default|letmein|qwerty|welcome|` +
		`postgres|postgresql|mysql|mariadb|mongo|redis|rabbitmq|minio|wordpress|nextcloud|elastic|grafana|keycloak|clickhouse|docker|production|password)[\d_.!-]*)+$`)

	// term is the name of a field, a class, a header or an algorithm.
	term      = lazy.Regexp(`^[#.$@:]?[A-Za-z_]+(?:\d|32|64|256)?(?:(?:[_./:\\-]|::|->)[A-Za-z_]+(?:\d|32|64|256)?)*$`)
	lowerName = lazy.Regexp(`^[a-z]+\d{0,3}(?:[_.-](?:[a-z]+\d{0,3}|\d{1,2}))*$`)
	// credentialTerm matches a term about credentials, such as new_password1, X-Auth-Token or accessToken.
	credentialTerm = lazy.Regexp(`(?i)pass|pwd|secret|token|key|auth|credential`)
	// passwordPrefix matches the start of a password that a person has made up from such terms.
	passwordPrefix = lazy.Regexp(`(?i)^(?:my|super|very|top|some|strong|secure|change|this)`)
	// publishable keys are made to be sent to browsers.
	publishable = lazy.Regexp(`^(?:phc_|pk[_.-]|sb_publishable_|ssh-(?:rsa|ed25519) )`)
	algorithm   = lazy.Regexp(`(?i)^(?:(?:sha|md|aes|hs|rs|es|ps|hmac|argon|pbkdf|bcrypt|scrypt|scram|ed|x|rsa|ecdsa|utf|base|oauth|blake|chacha|poly|nistp|secp|int|uint|cbc|gcm|ctr|mb|id|i|v|tls|ssl)[\d_.-]*)+$`)
	// expression is code: a call, an index, a selector, a regular expression or markup.
	expression = lazy.Regexp(`^[!&*$@]*[A-Za-z_][\w.:>$-]*[(\[](?:.*[)\]][;,]?|[A-Za-z_$.]*,?)$|^\^.*\$$|\[[\^\w]*\w-\w.*\]|\\[dwsb][+*{]|</\w|^[,;)]|^(?:[A-Za-z_]+|\w+(?:\??\.[A-Za-z_]+)+)\([{[]?$|^/\^|^\.\*|^\[?(?:id|type|source|src|env|default)=.|^(?:process|os|import\.meta)\.env`)
	// hashed is a password's hash in crypt's notation, which is there to check a password against.
	hashed = lazy.Regexp(`^\$\$?(?:[156y]|2[abxy]?|apr1|argon2\w*|scrypt|pbkdf2[\w-]*|P|H)\$|^(?:pbkdf2_sha\d+\$|SCRAM-SHA-256\$|\{S?SHA\d*\}|md5[0-9a-f]{32}$|\*[0-9A-F]{40}$)`)
	// alphabet is what encoders have in their source.
	alphabet = lazy.Regexp(`(?i)^(?:0?123456789|abcdefgh)`)
	sequence = lazy.Regexp(`(?i)1234567|abcdefg`)
)

func isPlaceholder(value string) bool {
	return (placeholder.MatchString(value) || template.MatchString(value)) && !isFullyRandom(value) || reference.In(value)
}

func isLocation(value string) bool { return location.MatchString(value) }

// IsStock reports whether a value is too short or too well known to be worth hiding. No name makes such a value a hit.
func IsStock(value string) bool { return len(value) < minLength || stock.MatchString(value) }

// IsDistinctive reports whether a value is so unlikely that every occurrence of it, anywhere, is this credential.
func IsDistinctive(value string) bool {
	if len(value) < 8 || IsStock(value) || common.MatchString(value) || algorithm.MatchString(value) || isLocation(value) || alphabet.MatchString(value) {
		return false
	}
	t := charStatsOf(value)
	switch {
	case t.distinct < 6:
		return false
	case t.letters == 0:
		return len(value) >= minRandomLength && !sequence.MatchString(value)
	case len(value) >= 24 || t.isRandom(value):
		return true
	case t.digits > 0 && t.runs >= 3 && t.noise*3 >= len(value)*2:
		return true
	case lowerName.MatchString(value):
		return false // It could be the name of a service, a database or a user.
	}
	return len(value) >= 10 && t.digits+t.symbols > 0
}

// charStats counts the kinds of characters in a value.
type charStats struct {
	letters, digits, spaces, distinct int
	// symbols leaves out the punctuation that identifiers have.
	symbols int
	// runs is how many words and numbers there are, and noise how many bytes are in no pronounceable word.
	runs, noise int
	foreign     bool
}

func charStatsOf(value string) (t charStats) {
	var seen byteSet
	for i := range len(value) {
		if !seen[value[i]] {
			seen[value[i]] = true
			t.distinct++
		}
	}
	for at := 0; at < len(value); {
		run := value[at:runEnd(value, at)]
		at += len(run)
		switch c := run[0]; {
		case isLetter(c):
			t.letters, t.runs = t.letters+len(run), t.runs+1
			if !isPronounceable(run) {
				t.noise += len(run)
			}
		case isDigit(c):
			t.digits, t.runs, t.noise = t.digits+len(run), t.runs+1, t.noise+len(run)
		case c >= 0x80:
			t.foreign = true
		case c <= ' ':
			t.spaces++
		case !oneOf(c, "_-./:"):
			t.symbols, t.noise = t.symbols+1, t.noise+1
		}
	}
	return t
}

func isPronounceable(word string) bool {
	vowels, consonantsInRow := 0, 0
	for i := range len(word) {
		if consonantsInRow++; oneOf(word[i]|fold, "aeiouy") {
			vowels, consonantsInRow = vowels+1, 0
		} else if consonantsInRow == 5 {
			return false
		}
	}
	return len(word) >= 3 && vowels*6 >= len(word) && vowels < len(word)
}

func (t charStats) isRandom(value string) bool {
	return len(value) >= minRandomLength && t.distinct >= 8 && t.spaces == 0 && !t.foreign && t.letters > 0 &&
		(t.noise*2 >= len(value) && (t.digits > 0 || t.letters == len(value)) || t.runs*3 >= len(value) || len(value) >= 32 && t.runs*4 >= len(value) && t.noise*3 >= len(value)) && !sequence.MatchString(value)
}

// isFullyRandom reports whether a key is drawn from all printable characters, as those of WordPress and Django are. By
// chance such a key may contain spaces, or something that looks like a template.
func isFullyRandom(value string) bool {
	if len(value) < minRandomLength || len(value) > 128 {
		return false
	}
	t := charStatsOf(value)
	if t.foreign || t.symbols == 0 || t.runs*4 < len(value) || t.noise*2 < len(value) {
		return false
	}
	if len(value) >= 48 && t.symbols >= 4 && t.spaces <= 5 && t.distinct >= 24 && t.noise*5 >= len(value)*3 {
		return true
	}
	return t.spaces == 0 && t.distinct*10 >= min(len(value), 32)*7 && !wellFormed.MatchString(value)
}

func gradeOf(value string) grade {
	switch {
	case IsStock(value) || strings.ContainsAny(value, "\r\n") || hashed.MatchString(value) || isPlaceholder(value) || isLocation(value):
		return harmless
	case isFullyRandom(value):
		return random
	case expression.MatchString(value) || algorithm.MatchString(value) || publishable.MatchString(value):
		return harmless
	}
	t := charStatsOf(value)
	switch {
	case t.letters+t.digits == 0 && !t.foreign:
		return harmless
	case t.isRandom(value):
		return random
	case t.spaces > 0 || t.foreign || t.distinct < 4 || isCredentialTerm(value):
		return wordy
	case t.letters > 0 && t.digits+t.symbols > 0, len(value) >= 10 && t.noise*2 >= len(value):
		return mixed
	}
	return wordy
}

func isCredentialTerm(value string) bool {
	return term.MatchString(value) && credentialTerm.MatchString(value) && !passwordPrefix.MatchString(value)
}
