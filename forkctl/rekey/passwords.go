package rekey

import (
	"bytes"
	"cmp"
	"errors"
	"net/url"
	"slices"
	"strings"
)

const (
	maxPasswordLength = 1024
	// maxRounds bounds the hashing that one server's verifiers can ask of the daemon, to about half a minute.
	maxRounds = 50_000_000
)

var errTooCostly = errors.New("its accounts are too many, or their hashes too slow, to test")

// Credential is a known credential of the parent, and what the fork has in its place.
type Credential struct {
	Key           string
	Real, StandIn []byte
}

// A password hides its value when it is printed.
type password struct{ parent, standIn []byte }

func (password) String() string { return "(password)" }

// passwordsOf lists the forms in which credentials may have become passwords, the likely ones first.
func passwordsOf(credentials []Credential) []password {
	credentials = slices.Clone(credentials)
	slices.SortStableFunc(credentials, func(a, b Credential) int { return cmp.Compare(rank(a.Key), rank(b.Key)) })
	var passwords []password
	seen := map[string]bool{}
	add := func(parent, standIn []byte) {
		if len(parent) > 0 && len(parent) <= maxPasswordLength && len(standIn) > 0 && !bytes.Equal(parent, standIn) && !seen[string(parent)] {
			seen[string(parent)] = true
			passwords = append(passwords, password{parent, standIn})
		}
	}
	for _, c := range credentials {
		// Entrypoints strip a file's last newline, with or without a carriage return.
		add(bytes.TrimRight(c.Real, "\r\n"), bytes.TrimRight(c.StandIn, "\r\n"))
		add(bytes.TrimRight(c.Real, "\n"), bytes.TrimRight(c.StandIn, "\n"))
		add(c.Real, c.StandIn)
	}
	for _, c := range credentials {
		add(passwordInURL(c.Real), passwordInURL(c.StandIn))
	}
	return passwords
}

func rank(key string) int {
	if key = strings.ToUpper(key); strings.Contains(key, "PASS") || strings.Contains(key, "PW") {
		return 0
	}
	return 1
}

func passwordInURL(text []byte) []byte {
	parsed, err := url.Parse(string(bytes.TrimSpace(text)))
	if err != nil {
		return nil
	}
	secret, _ := parsed.User.Password()
	return []byte(secret)
}

// A verifier is what a server keeps of a password.
type verifier struct {
	stored string
	// of computes the verifier of a password with the same salt. rounds is roughly how many hash rounds that takes.
	of     func(password []byte) string
	rounds int
}

// A matcher tests one server's verifiers.
type matcher struct {
	passwords []password
	spent     int
	cancelled func() error
}

// match returns the stand-in of the password that v verifies, or nil. The zero verifier matches nothing.
func (m *matcher) match(v verifier) ([]byte, error) {
	if v.of == nil {
		return nil, nil
	}
	for i, p := range m.passwords {
		if v.rounds > maxRounds-m.spent {
			return nil, errTooCostly
		}
		m.spent += max(v.rounds, 1)
		if err := m.cancelled(); err != nil {
			return nil, err
		}
		if v.of(p.parent) == v.stored {
			// Accounts often share a password, so it is tried first for the next.
			copy(m.passwords[1:i+1], m.passwords[:i])
			m.passwords[0] = p
			return p.standIn, nil
		}
	}
	return nil, nil
}

// replace returns the verifier of the stand-in, or "" if v is of no known password.
func (m *matcher) replace(v verifier) (string, error) {
	standIn, err := m.match(v)
	if standIn == nil {
		return "", err
	}
	return v.of(standIn), nil
}
