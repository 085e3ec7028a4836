package secretsfs

import (
	"bytes"
	"fmt"
	"slices"
	"unicode"

	"bulkhead/internal/reference"
)

// The limits of scoped secrets. A value that is too short would be found in replies by chance.
const (
	minScopedSize = 8
	maxScopedSize = 8 << 10
	maxScoped     = 32
)

// delivered is what a cell gets of a key: of a scoped secret, only the reference.
func (s State) delivered(key string) Value {
	if len(s.Secrets[key].Hosts) > 0 {
		return Value(reference.To(key))
	}
	if secret, isSet := s.Secrets[key]; isSet {
		return secret.Value
	}
	for _, standIn := range slices.Backward(s.StandIns) {
		if standIn.Key == key {
			return standIn.Value
		}
	}
	return nil
}

// InHeader returns the value without the line end that a file has.
func (v Value) InHeader() []byte { return bytes.TrimSpace(v) }

func (s State) validateScopes() error {
	scoped := 0
	for key, secret := range s.Secrets {
		if len(secret.Hosts) > 0 || len(secret.ForkHosts) > 0 {
			scoped++
		}
		if len(secret.Hosts) > 0 && !secret.Value.fitsHeader() || len(secret.ForkHosts) > 0 && !secret.ForkValue.fitsHeader() {
			return fmt.Errorf("%w: %s is for a host, and so must be one line of %d to %d bytes", ErrBadSecret, key, minScopedSize, maxScopedSize)
		}
	}
	if scoped > maxScoped {
		return fmt.Errorf("%w: a repo holds up to %d secrets for hosts", ErrBadSecret, maxScoped)
	}
	return nil
}

func (v Value) fitsHeader() bool {
	text := v.InHeader()
	return len(text) >= minScopedSize && len(text) <= maxScopedSize && !bytes.ContainsFunc(text, unicode.IsControl)
}
