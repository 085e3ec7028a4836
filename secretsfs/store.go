package secretsfs

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/moby/locker"
)

const (
	stateVersion = 1
	// statePrefix keeps an id's state apart from its image key.
	statePrefix = "secrets."
)

// Store holds a State for each id, as one sealed file of a Vault. An id that has
// none reads as the empty State, even while the vault is locked.
type Store struct {
	vault *Vault
	// writing makes each change to an id a single step. Readers need no lock, as files are replaced whole.
	writing locker.Locker
	// guesses maps an id to its *guesses, which its lock guards.
	guesses sync.Map
}

type storedState struct {
	Version int `json:"version"`
	State
}

// NewStore returns the store in a vault. A process must have only one for each.
func NewStore(vault *Vault) *Store { return &Store{vault: vault} }

func (s *Store) lock(id string) (unlock func()) {
	s.writing.Lock(id)
	return func() { _ = s.writing.Unlock(id) } // It fails only for a name that is not locked.
}

// Load returns an id's state.
func (s *Store) Load(id string) (State, error) {
	state, _, err := s.load(id)
	return state, err
}

func (s *Store) load(id string) (_ State, found bool, _ error) {
	stored := storedState{State: State{Secrets: map[string]Secret{}}}
	plain, err := s.vault.unseal(statePrefix + id)
	defer clear(plain)
	unreadable := err == nil && json.Unmarshal(plain, &stored) != nil // The cause may quote a value.
	switch {
	case errors.Is(err, ErrNoKey):
		return stored.State, false, nil
	case err != nil:
		return State{}, false, fmt.Errorf("read the secrets: %w", err)
	case stored.Version > stateVersion:
		return State{}, false, fmt.Errorf("the secrets of %s have version %d, and this Bulkhead reads version %d: upgrade Bulkhead", id, stored.Version, stateVersion)
	case unreadable || stored.Version != stateVersion:
		return State{}, false, fmt.Errorf("the secrets of %s are damaged", id)
	}
	return stored.State, true, nil
}

func (s *Store) save(id string, state State) error {
	if err := state.validate(); err != nil {
		return err
	}
	if state.Salt == "" {
		state.Salt = rand.Text()
	}
	plain, err := json.Marshal(storedState{stateVersion, state})
	defer clear(plain)
	if err == nil {
		err = s.vault.write(statePrefix+id, plain, true)
	}
	if err != nil {
		return fmt.Errorf("write the secrets: %w", err)
	}
	return nil
}

// Update changes an id's state in one step. After an error it is as it was.
func (s *Store) Update(id string, edit func(*State) error) error {
	defer s.lock(id)()
	state, err := s.Load(id)
	if err != nil {
		return err
	}
	if err := edit(&state); err != nil {
		return err
	}
	return s.save(id, state)
}

// Copy gives toID all that fromID has, values included, in place of its own, in
// one step. It is for checkpoints; a fork gets Fork.
func (s *Store) Copy(fromID, toID string) error {
	defer s.lock(toID)()
	state, found, err := s.load(fromID)
	if err != nil {
		return err
	}
	if !found {
		return s.vault.Remove(statePrefix + toID)
	}
	return s.save(toID, state)
}

// Remove deletes an id's state, if it has one.
func (s *Store) Remove(id string) error {
	defer s.lock(id)()
	s.guesses.Delete(id)
	return s.vault.Remove(statePrefix + id)
}

// Digest reveals only whether a value of a loaded state has been rewritten. It is keyed with the host key and the time
// of the write, so writing a correct guess gives a different digest.
func (s *Store) Digest(state State, key string) string {
	s.vault.mu.RLock()
	defer s.vault.mu.RUnlock()
	mac := hmac.New(sha256.New, []byte(s.vault.hostKey.String()))
	fmt.Fprintf(mac, "secret digest\x00%s\x00%s\x00%d\x00", state.Salt, key, state.Secrets[key].Updated.UnixNano())
	mac.Write(state.Secrets[key].Value)
	return hex.EncodeToString(mac.Sum(nil))
}
