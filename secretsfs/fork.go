package secretsfs

import (
	"bytes"
	"crypto/rand"
	"maps"
	"slices"
	"time"
)

// Origin is what a fork is made from.
type Origin struct {
	// ID is the parent's. At is the same, or that of the checkpoint or backup that the image comes from.
	ID, At string
	// Unprepared says that the parent is a fork that has yet to be prepared itself.
	Unprepared bool
	// Grand says that the parent is one now. A rebuilt catalog can make one of a fork that was never prepared.
	Grand bool
}

// Fork gives a new id the state of a fork of origin. Production's values are in it only as what is
// to be replaced, unless a secret is marked ForkInherit.
func (s *Store) Fork(origin Origin, toID string) error {
	parent, found, err := s.load(origin.ID)
	if err != nil {
		return err
	}
	past, foundPast := parent, found
	if origin.At != origin.ID {
		if past, foundPast, err = s.load(origin.At); err != nil {
			return err
		}
	}
	if !found && !foundPast {
		return nil
	}
	return s.save(toID, forkOf(parent, past, origin))
}

// forkOf takes the rules from parent, and the values that occur in the image from past. The result starts from an empty
// State, so that a new field of State is not inherited by accident.
func forkOf(parent, past State, origin Origin) State {
	fork := State{
		Secrets: map[string]Secret{}, Withheld: past.Modes(), Accepted: parent.Accepted,
		Scrub: Scrub{Masks: slices.Concat(parent.Masks, past.Masks), KeepLogs: parent.KeepLogs},
	}
	maps.Copy(fork.Withheld, parent.Modes())
	if origin.Unprepared || origin.Grand { // The image may still hold what the parent's own parent masks.
		fork.Scrub.Masks = append(fork.Scrub.Masks, parent.Scrub.Masks...)
	}
	fork.Scrub.KeepLogs = fork.Scrub.KeepLogs && (!origin.Unprepared || parent.Scrub.KeepLogs)
	slices.Sort(fork.Scrub.Masks)
	fork.Scrub.Masks = slices.Compact(fork.Scrub.Masks)

	// A scan of the fork could not find these again, since it is not told production's values.
	fork.Unreplaced = past.Unreplaced
	for _, standIn := range past.StandIns {
		// Someone has written to a prepared parent, and could learn from a search whether a guess was right.
		if !origin.Unprepared && past.Scrub.Done {
			standIn.Real = nil
		}
		fork.StandIns = append(fork.StandIns, standIn)
	}
	for key, secret := range parent.Secrets {
		own := secret
		own.Value, own.Hosts, own.Updated = secret.ForkValue, secret.ForkHosts, time.Now().UTC()
		if secret.ForkRandom {
			own.Value = Value(rand.Text())
		}
		if len(own.Value) > 0 {
			fork.Secrets[key] = own
		}
	}
	values := parent.Given()
	for key, then := range past.Given() {
		if now, exists := values[key]; exists && !bytes.Equal(now, then) {
			fork.StandIns = append(fork.StandIns, StandIn{Name: key, Real: now})
		}
		values[key] = then
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		standIn, rule := StandIn{Key: key, Name: key, Real: values[key]}, parent.Secrets[key]
		switch own, hasOwn := fork.Secrets[key]; {
		case rule.ForkInherit:
			standIn.Value, standIn.Chosen, standIn.Inherited = standIn.Real, true, true
		case hasOwn && len(own.Hosts) == 0:
			standIn.Value, standIn.Chosen = own.Value, true
		case hasOwn, rule.ForkEmpty:
			standIn.Chosen = true
		}
		fork.StandIns = append(fork.StandIns, standIn)
	}
	return fork
}
