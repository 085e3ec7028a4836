package secretsfs

import (
	"bytes"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"time"

	"golang.org/x/time/rate"
)

// A repo allows guessBurst wrong values, and then one for each GuessInterval.
const (
	guessBurst    = 5
	GuessInterval = time.Minute
)

// The ways in which a Precondition fails.
var (
	ErrUnconditional  = errors.New("a change needs --current or --rotate-secret")
	ErrSecretExists   = errors.New("it has a value already")
	ErrNoSecret       = errors.New("it has no value")
	ErrWrongCurrent   = errors.New("--current is not its value")
	ErrTooManyGuesses = errors.New("--current was wrong too often")
)

// Precondition is a writer's claim about the value that it replaces. The zero value never holds.
type Precondition struct {
	// Current is empty for a key that has no value.
	Current *Value
	// Rotate claims nothing.
	Rotate bool
}

type guesses struct {
	allowance *rate.Limiter
	// last is the latest wrong guess. Repeating it is not counted, so that the many losers of one race count once.
	last [sha256.Size]byte
}

// UpdateIf is Update, if the precondition holds for the key's value.
func (s *Store) UpdateIf(id, key string, claim Precondition, edit func(*State) error) error {
	return s.Update(id, func(state *State) error {
		if err := s.check(id, key, state.Secrets[key].Value, claim); err != nil {
			return err
		}
		return edit(state)
	})
}

// WouldLose reports whether UpdateIf would succeed, and replace or remove the key's value. It changes nothing.
func (s *Store) WouldLose(id, key string, claim Precondition, edit func(*State) error) (bool, error) {
	defer s.lock(id)()
	state, err := s.Load(id)
	before := state.Secrets[key].Value
	if err == nil {
		err = s.check(id, key, before, claim)
	}
	if err == nil {
		err = edit(&state)
	}
	if err == nil {
		err = state.validate()
	}
	return err == nil && len(before) > 0 && !bytes.Equal(before, state.Secrets[key].Value), err
}

func (s *Store) check(id, key string, stored Value, claim Precondition) error {
	switch {
	case claim.Rotate:
		return nil
	case claim.Current == nil:
		return ErrUnconditional
	case len(*claim.Current) == 0 && len(stored) == 0:
		return nil
	case len(*claim.Current) == 0:
		return ErrSecretExists
	case len(stored) == 0:
		return ErrNoSecret
	}
	kept, _ := s.guesses.LoadOrStore(id, &guesses{allowance: rate.NewLimiter(rate.Every(GuessInterval), guessBurst)})
	record := kept.(*guesses)
	if record.allowance.Tokens() < 1 { // Before the comparison, or its result would show.
		return ErrTooManyGuesses
	}
	// Hashes have one length, so the time taken does not tell the value's.
	guess, truth := sha256.Sum256(append([]byte(key+"="), *claim.Current...)), sha256.Sum256(append([]byte(key+"="), stored...))
	if subtle.ConstantTimeCompare(guess[:], truth[:]) == 1 {
		return nil
	}
	if guess != record.last {
		record.last = guess
		record.allowance.Allow()
	}
	return ErrWrongCurrent
}
