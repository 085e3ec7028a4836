package secretsfs

import (
	"bytes"
	"maps"
	"slices"
)

// Differing returns the keys that were added, removed or written since past. A value that was written again counts even
// if it is unchanged, because otherwise a reset would reveal whether a guess was right. An agent's keys are left out:
// they keep its hosts from taking any other, and a reset leaves those hosts allowed.
func (s State) Differing(past State) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(s.Secrets)), maps.Keys(past.Secrets))
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(key string) bool {
		now, then := s.Secrets[key], past.Secrets[key]
		return now.ForAgent || then.ForAgent || now.Updated.Equal(then.Updated) && bytes.Equal(now.Value, then.Value)
	})
}

// AfterReset returns the state of a repo after a reset to a checkpoint whose state is past. The values of the given
// keys come from past. Everything else comes from the current state, so that no rule is rolled back, even in fields
// that are added later. The checkpoint's masks are added, because the files that they name come back.
func (s State) AfterReset(past State, keys []string) State {
	s.Masks = slices.Clone(s.Masks)
	for _, mask := range past.Masks {
		if !slices.Contains(s.Masks, mask) {
			s.Masks = append(s.Masks, mask)
		}
	}
	present := s.Secrets
	s.Secrets = map[string]Secret{}
	maps.Copy(s.Secrets, present)
	for _, key := range keys {
		then, existed := past.Secrets[key]
		if !existed {
			delete(s.Secrets, key)
			continue
		}
		secret := s.Secrets[key]
		secret.Mode, secret.Value, secret.Updated = then.Mode, then.Value, then.Updated
		if len(then.Hosts) > 0 { // A value that was bound to hosts goes to no others.
			secret.Hosts = then.Hosts
		}
		s.Secrets[key] = secret
		if len(secret.Value) == 0 && len(secret.ForkHosts) == 0 { // It was only a rule for forks.
			delete(s.Secrets, key)
		}
	}
	return s
}

// Validate reports whether the state could be stored.
func (s State) Validate(isProduction bool) error {
	if err := s.validate(); err != nil {
		return err
	}
	return s.CheckForkValues(isProduction)
}

// Reset stores AfterReset of an id's state. It may be repeated.
func (s *Store) Reset(id, checkpointID string, keys []string) error {
	past, found, err := s.load(checkpointID)
	if err != nil || !found && len(keys) == 0 {
		return err
	}
	return s.Update(id, func(state *State) error {
		*state = state.AfterReset(past, keys)
		return nil
	})
}
