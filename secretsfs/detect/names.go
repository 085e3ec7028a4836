package detect

import (
	"slices"
	"strings"
)

// nameKind is what a name says about its value.
type nameKind int

const (
	unrelated nameKind = iota
	// possible names have other uses too: token, stripe_key, PASSWORD_HASHER.
	possible
	// likely names hold a key or a token: api_key, clientSecret, RAILWAY_TOKEN.
	likely
	// password names may hold an ordinary word.
	password
)

// nameKeywords has a part of every name that is not unrelated.
var nameKeywords = []string{"pass", "pwd", "_pw", "-pw", ".pw", "dpw", "tpw", "secret", "token", "key", "salt", "pepper", "auth", "credential"}

var (
	// variants tell one credential from another of its kind, at the end of a name.
	variants = wordSet(`prod production live staging stage dev test local old new previous current default base b value hex plain plaintext raw
		root admin user db read write ro rw primary secondary backup v`)
	// attributes end the name of something about a credential.
	attributes = wordSet(`file files filename path dir name names id ids url uri endpoint host port username type method header prefix suffix length len size ttl timeout
		lifetime expiry expires expiration algorithm alg algo encryption enabled policy ref arn hash hashed digest sha fingerprint checksum label text title field param
		class format pattern regex version provider command cmd env var store location source mode index idx count error message description placeholder hint`)
	// indirect is anywhere in the name of a reference, a hash or a label.
	indirect = wordSet(`existing ref refs hashed label`)
	// actions before "password" make it the name of a feature.
	actions = wordSet(`change forgot reset confirm show hide enter invalid wrong incorrect require use has is ask`)
	// publicKeys and publicTokens say that a key or a token is no secret.
	publicKeys   = wordSet(`public pub publishable gpg pgp recv edit site host cache foreign sort routing partition idempotency object storage translation`)
	publicTokens = wordSet(`public publishable key page next continuation sync cancellation csrf xsrf`)
	secretKeys   = wordSet(`api access secret private priv master license licence encryption enc crypt signing sign app application auth account shared preshared
		service role admin client consumer hmac jwt fernet session webhook deploy`)
	secretTokens = wordSet(`api access auth refresh bearer bot secret private admin service personal deploy`)
	notPasswords = wordSet(`bypass compass surpass overpass underpass encompass lowpass highpass bandpass multipass subpass prepass renderpass askpass nopass nopasswd nopassword oldpwd htpasswd`)
	// authIsPassword are the servers whose command for logging in is AUTH.
	authIsPassword = wordSet(`redis rediscli valkey keydb`)
	// notBeforePass makes "pass" a verb, or a round.
	notBeforePass = wordSet(`by fastcgi uwsgi scgi grpc memcached first second last single render should must`)
)

// wordsOf splits a name at punctuation, digits and changes of case.
func wordsOf(name string) (words []string) {
	for at := 0; at < len(name); {
		end := runEnd(name, at)
		if isLetter(name[at]) {
			words = append(words, strings.ToLower(name[at:end]))
		}
		at = end
	}
	return words
}

// runEnd returns the end of the word, the number or the other byte that starts at at.
func runEnd(text string, at int) int {
	end := at + 1
	class := isLower
	switch c := text[at]; {
	case isDigit(c):
		class = isDigit
	case !isLetter(c):
		return end
	case isUpper(c) && end < len(text) && isUpper(text[end]):
		for end < len(text) && isUpper(text[end]) && (end+1 == len(text) || !isLower(text[end+1])) {
			end++
		}
		return end
	}
	for end < len(text) && class(text[end]) {
		end++
	}
	return end
}

// isEnvStyle is true of NAMES_LIKE_THIS.
func isEnvStyle(name string) bool {
	return name == strings.ToUpper(name) && !strings.Contains(name, "-")
}

func kindOf(name string) nameKind {
	words := wordsOf(name)
	if len(words) == 0 || name == "PWD" || attributes[words[len(words)-1]] || slices.ContainsFunc(words, func(word string) bool { return indirect[word] }) {
		return unrelated
	}
	whole := len(words)
	for len(words) > 1 && variants[words[len(words)-1]] {
		words = words[:len(words)-1]
	}
	kind := kindOfEnding(words, isEnvStyle(name))
	if len(words) < whole && !isEnvStyle(name) || len(words) < whole && strings.HasSuffix(name, "USER") {
		kind = min(kind, possible)
	}
	for end := len(words) - 1; kind == unrelated && end > 0; end-- {
		if words[end-1] != "auth" && kindOfEnding(words[:end], isEnvStyle(name)) >= likely && !slices.ContainsFunc(words[end:], isPublic) {
			return possible
		}
	}
	return kind
}

func isPublic(word string) bool { return word == "public" || word == "pub" || word == "publishable" }

func kindOfEnding(words []string, envStyle bool) nameKind {
	last, before := words[len(words)-1], ""
	if len(words) > 1 {
		before = words[len(words)-2]
	}
	// ends also takes a qualifier that is written without a break, as in PGPASSWORD and apikey.
	ends := func(endings ...string) bool {
		for _, ending := range endings {
			if qualifier, ok := strings.CutSuffix(last, ending); ok {
				if qualifier != "" {
					before = qualifier
				}
				return true
			}
		}
		return false
	}
	switch {
	case notPasswords[last]:
		return unrelated
	case ends("password", "passwd", "passphrase"), last == "masterauth", last == "auth" && authIsPassword[before]:
		if actions[before] {
			return possible
		}
		return password
	case ends("pass", "pwd"), last == "pw", last == "rootpw", last == "bindpw":
		if notBeforePass[before] {
			return unrelated
		}
		return password
	case ends("secret"):
		return likely
	case ends("token"):
		if publicTokens[before] {
			return unrelated
		}
		return likelyIf(secretTokens[before] || envStyle)
	case ends("key"), envStyle && ends("keys"):
		if publicKeys[before] && (before != "storage" || !envStyle) || slices.ContainsFunc(words, isPublic) || before == "" && !envStyle {
			return unrelated
		}
		return likelyIf(secretKeys[before] || strings.HasSuffix(before, "api"))
	case last == "salt", last == "pepper":
		return likelyIf(envStyle)
	case last == "auth", last == "credential", last == "credentials", envStyle && ends("passwords", "secrets", "tokens"):
		return possible
	}
	return unrelated
}

func likelyIf(condition bool) nameKind {
	if condition {
		return likely
	}
	return possible
}

// needs returns the lowest grade of a value that is a credential under a name in this place.
func (p place) needs(kind nameKind, envStyle bool) grade {
	switch {
	case kind == unrelated || p.role == thirdParty:
		return unreachable
	case p.role == sample && kind == possible:
		return unreachable
	case p.unnamed && envStyle:
		return mixed
	case p.role == sample:
		return random
	case kind == possible && (p.role != configuration || !envStyle):
		return random
	case kind == possible || p.role == ordinary || (kind == likely && (!envStyle || p.syntax == code)):
		return mixed
	}
	return wordy
}

func (p place) needsFor(name string) grade { return p.needs(kindOf(name), isEnvStyle(name)) }

func variableNeeds(name string) grade { return variablePlace.needs(kindOf(name), true) }
