package egress

import (
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
)

// authorizationHeaders are the only places where a reference becomes its value.
// Anywhere else, a server could be made to store the value or pass it on.
var authorizationHeaders = []string{
	"Authorization", "X-Api-Key", "Api-Key", "Apikey", "X-Goog-Api-Key", "X-Auth-Token", "X-Access-Token", "Private-Token",
}

const maxRepeats = 2

// Credential is a value that a fork can use at some hosts, and knows only by its reference.
type Credential struct {
	Key, Reference string
	Hosts          []Rule
	Value          []byte
	// Exclusive refuses any other login at Hosts. Cleartext lets Value go over plain HTTP too.
	Exclusive, Cleartext bool
}

// credentials returns those for this connection's host, the longest reference first.
func (c *connection) credentials() ([]Credential, error) {
	all, err := c.fork.Credentials()
	all = slices.DeleteFunc(slices.Clone(all), func(credential Credential) bool {
		return !slices.ContainsFunc(credential.Hosts, func(host Rule) bool { return host.covers(c.to) })
	})
	slices.SortFunc(all, func(a, b Credential) int { return len(b.Reference) - len(a.Reference) })
	return all, err
}

// swap puts values in place of references, and returns the keys that it used.
func (s *secrets) swap(header http.Header, credentials []Credential) (used []string) {
	var pairs []string
	for _, credential := range credentials {
		pairs = append(pairs, credential.Reference, string(credential.Value))
	}
	values := strings.NewReplacer(pairs...)
	swap := func(text string) string {
		// No login repeats a reference, and each would take the room of its value.
		if slices.ContainsFunc(credentials, func(c Credential) bool { return strings.Count(text, c.Reference) > maxRepeats }) {
			return text
		}
		for _, credential := range credentials {
			if strings.Contains(text, credential.Reference) && !slices.Contains(used, credential.Key) {
				used = append(used, credential.Key)
			}
		}
		return values.Replace(text)
	}
	for _, name := range authorizationHeaders {
		if len(header[name]) == 0 || len(credentials) == 0 {
			continue
		}
		text := header.Get(name)
		scheme, encoded, _ := strings.Cut(text, " ")
		login, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
		if err != nil || !strings.EqualFold(scheme, "Basic") {
			header.Set(name, swap(text))
		} else if swapped := swap(string(login)); swapped != string(login) {
			swapped = base64.StdEncoding.EncodeToString([]byte(swapped))
			header.Set(name, scheme+" "+swapped)
			s.add(swapped, encoded)
		}
	}
	return used
}
