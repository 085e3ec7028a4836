package buildkit

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"bulkhead/internal/lazy"
	"bulkhead/proxy/refusal"
)

// namespace is the prefix of a tenant's names in the daemon, or "" without tenants. All have the
// same length, so none is the start of another.
type namespace string

func namespaceOf(tenant string) namespace {
	if tenant == "" {
		return ""
	}
	return namespace("t" + digestOf(tenant) + "-")
}

func digestOf(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:12])
}

// add leaves a name that is in the namespace as it is, because a client can send back a graph that the daemon gave it.
func (n namespace) add(name string) string {
	return string(n) + strings.TrimPrefix(name, string(n))
}

// plainID has no colon: the daemon looks a session up by what follows one.
var plainID = lazy.Regexp(`^[a-zA-Z0-9_.-]{1,128}$`)

// id returns the daemon's id for a build or session. "" stays as it is.
func (n namespace) id(id string) (string, error) {
	if id == "" {
		return "", nil
	}
	if !plainID.MatchString(id) {
		return "", refusal.Malformed("the id %.140q of a build or session is not 1 to 128 letters, digits and _.-", id)
	}
	return n.add(id), nil
}

// sessionAttr is id for a source's attribute, which may have the form PREFIX:ID.
func (n namespace) sessionAttr(value string) (string, error) {
	prefix, id, found := strings.Cut(value, ":")
	if !found {
		return n.id(value)
	}
	id, err := n.id(id)
	return prefix + ":" + id, err
}
