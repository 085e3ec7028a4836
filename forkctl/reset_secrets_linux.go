package forkctl

import (
	"fmt"
	"slices"
	"strings"

	"bulkhead/internal/fault"
)

// errSameSecret is a key that a reset was told to restore, and that has not changed.
var errSameSecret = fault.New(fault.Usage, "has the same value now and in that checkpoint, or in neither").
	Try("Leave out --restore-secret to see which secrets differ")

// SecretChoice answers a SecretsDifferError. The zero value has not been asked.
type SecretChoice struct {
	// Current keeps the present values, and Checkpoint takes all of the checkpoint's.
	Current, Checkpoint bool
	// Restore takes these keys from the checkpoint, and keeps the others.
	Restore []string
}

// SecretsDifferError stops a reset that could bring back a value that was rotated.
type SecretsDifferError struct {
	Keys []string
}

func (e *SecretsDifferError) Error() string {
	return "nothing was reset, since these secrets were set or removed after the checkpoint: " + strings.Join(e.Keys, ", ")
}

// toRestore returns the keys that a reset to that checkpoint takes from it.
func (s *Secrets) toRestore(id string, choice SecretChoice) ([]string, error) {
	r := s.repo
	if _, err := r.Checkpoints.Find(id); err != nil {
		return nil, err
	}
	past, err := r.m.secrets.Load(r.Checkpoints.ImageID(id))
	if err != nil {
		return nil, err
	}
	present, err := s.Load()
	if err != nil {
		return nil, err
	}
	differing, keys := present.Differing(past), choice.Restore
	for _, key := range keys {
		if !slices.Contains(differing, key) {
			return nil, fmt.Errorf("the secret %q %w", key, errSameSecret)
		}
	}
	switch {
	case choice.Checkpoint:
		keys = differing
	case !choice.Current && len(keys) == 0 && len(differing) > 0:
		return nil, &SecretsDifferError{differing}
	}
	return keys, present.AfterReset(past, keys).Validate(r.record.IsGrand())
}
