package secretsfs

import "slices"

const mirrorPrefix = "mirror."

// SetMirrorSource seals what a mirror is refreshed from, in place of what it had. No fork gets it.
func (v *Vault) SetMirrorSource(id string, source []byte) error {
	return v.write(mirrorPrefix+id, source, true)
}

// MirrorSource returns what SetMirrorSource stored, or wraps ErrNoKey.
func (v *Vault) MirrorSource(id string) ([]byte, error) { return v.unseal(mirrorPrefix + id) }

// RemoveMirrorSource deletes it, if there is any.
func (v *Vault) RemoveMirrorSource(id string) error { return v.Remove(mirrorPrefix + id) }

// Mirror gives toID the state of a mirror's next copy, whose credentials are yet to be replaced. previousID is the
// mirror's, and grandID that of its source if that is a repo. known are further credentials, with their names.
func (s *Store) Mirror(previousID, grandID, toID string, known map[string]string) error {
	previous, err := s.Load(previousID)
	var grand State
	if err == nil && grandID != "" {
		grand, err = s.Load(grandID)
	}
	if err != nil {
		return err
	}
	return s.save(toID, mirrorOf(previous, grand, known))
}

// mirrorOf is a fork of the grand that keeps what was set on the mirror itself, and nothing that the grand has withdrawn.
func mirrorOf(previous, grand State, known map[string]string) State {
	next := forkOf(grand, grand, Origin{Grand: true})
	next.Masks, next.KeepLogs = previous.Masks, previous.KeepLogs
	next.Scrub.Masks = slices.Concat(next.Scrub.Masks, previous.Masks) // Or what they hide would count as an open finding.
	own := slices.DeleteFunc(slices.Clone(previous.Accepted), func(finding string) bool { return slices.Contains(previous.GrandAccepted, finding) })
	next.Accepted, next.GrandAccepted = slices.Compact(slices.Sorted(slices.Values(slices.Concat(own, grand.Accepted)))), grand.Accepted
	for key, secret := range previous.Secrets {
		if isGrands := previous.Withheld[key] != "" || next.Withheld[key] != ""; !isGrands {
			next.Secrets[key] = secret
			if secret.ForkInherit {
				next.StandIns = append(next.StandIns, StandIn{Name: key, Real: secret.Value, Value: secret.Value, Chosen: true, Inherited: true})
			}
		}
	}
	listed := map[string]bool{}
	for _, entry := range next.StandIns {
		listed[trimmed(entry.Real)] = entry.Inherited
	}
	// The files and images that a refresh does not fetch again have the earlier stand-ins, so those stay.
	for _, entry := range previous.StandIns {
		if value := trimmed(entry.Real); value != "" && len(entry.InFiles) > 0 && !entry.Kept && !listed[value] {
			next.StandIns, listed[value] = append(next.StandIns, StandIn{Name: entry.Name, Real: entry.Real, Value: entry.InFiles, InFiles: entry.InFiles}), true
		}
	}
	for value, name := range known {
		if !listed[trimmed(Value(value))] {
			next.StandIns = append(next.StandIns, StandIn{Name: name, Real: Value(value)})
		}
	}
	return next
}
