package secretsfs

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"filippo.io/age"

	"bulkhead/internal/durable"
)

// loadHostKey reads the host key file, or makes it if nothing is sealed yet.
func (v *Vault) loadHostKey() error {
	sealed, err := v.sealedIDs()
	if err != nil {
		return err
	}
	stored, err := os.ReadFile(v.hostKeyFile)
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && len(sealed) == 0:
		return v.makeHostKey()
	case missing:
		return fmt.Errorf("%w (%s), and the files in %s are sealed with it", ErrNoHostKey, v.hostKeyFile, v.dir)
	case err != nil:
		return err
	}
	if v.mode = modeOf(stored); v.mode == ModePassphrase {
		return nil
	}
	if err := v.open(stored, ""); err != nil {
		return fmt.Errorf("%s: %w", v.hostKeyFile, err)
	}
	return nil
}

// open takes the host key, unless it opens none of the sealed files: a state folder
// from another machine must not come to hold files under two keys.
func (v *Vault) open(stored []byte, passphrase string) error {
	key, err := unwrap(stored, passphrase)
	if err != nil {
		return err
	}
	sealed, err := v.sealedIDs()
	if len(sealed) > 0 && !slices.ContainsFunc(sealed, func(id string) bool { return v.mayOpen(key, id) }) {
		return fmt.Errorf("it does not open %s: %w", v.dir, ErrWrongHostKey)
	}
	v.hostKey = key
	return err
}

func (v *Vault) sealedIDs() (ids []string, _ error) {
	entries, err := os.ReadDir(v.dir)
	for _, entry := range entries {
		if id, ok := strings.CutSuffix(entry.Name(), sealedSuffix); ok {
			ids = append(ids, id)
		}
	}
	return ids, err
}

func (v *Vault) mayOpen(key age.Identity, id string) bool {
	sealed, _ := os.ReadFile(filepath.Join(v.dir, id+sealedSuffix)) // A damaged file says nothing against the key.
	_, err := age.Decrypt(bytes.NewReader(sealed), key)
	_, mismatch := errors.AsType[*age.NoIdentityMatchError](err)
	return !mismatch
}

// makeHostKey makes the key of a new install, sealed by the TPM if there is one that works.
func (v *Vault) makeHostKey() error {
	if err := os.MkdirAll(filepath.Dir(v.hostKeyFile), 0o755); err != nil {
		return err
	}
	if HasTPM() {
		err := v.storeHostKey(ModeTPM, "")
		if err == nil {
			return nil
		}
		slog.Warn("the TPM cannot seal the host key, so it is kept in the clear", "file", v.hostKeyFile, "error", err)
	}
	return v.storeHostKey(ModeFile, "")
}

// storeHostKey writes the host key file. It replaces a key that was never used, so that a mode
// chosen before the first repo protects a key that was never on the disk in the clear.
func (v *Vault) storeHostKey(mode Mode, passphrase string) error {
	sealed, err := v.sealedIDs()
	key := v.hostKey
	isNew := len(sealed) == 0 && (key == nil || v.marked(unused))
	if err == nil && isNew {
		key, err = age.GenerateX25519Identity()
	}
	if err != nil {
		return err
	}
	stored, err := wrap(key, mode, passphrase)
	if err != nil {
		return err
	}
	// The only copy is about to be replaced, so the new one has to be known to open.
	if opened, err := unwrap(stored, passphrase); err != nil || opened.String() != key.String() {
		return errors.Join(fmt.Errorf("a key held by %s cannot be read back on this host", mode), err)
	}
	if err := durable.WriteFile(v.hostKeyFile, stored, 0o600); err != nil {
		return err
	}
	if v.mode, v.hostKey = mode, key; isNew {
		if err := v.mark(unused); err != nil {
			return err
		}
	}
	return v.remember()
}

// Mode says what holds the host key.
func (v *Vault) Mode() Mode {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.mode
}

// Locked reports whether the vault waits for Unlock.
func (v *Vault) Locked() bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.hostKey == nil
}

// SetMode changes what holds the host key, or its passphrase, in one step. The vault must be unlocked.
func (v *Vault) SetMode(mode Mode, passphrase string) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.hostKey == nil {
		return ErrLocked
	}
	return v.storeHostKey(mode, passphrase)
}

// Unlock opens a host key that a passphrase holds. It does nothing if the vault is not locked.
func (v *Vault) Unlock(passphrase string) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.hostKey != nil {
		return nil
	}
	stored, err := os.ReadFile(v.hostKeyFile)
	if err != nil {
		return err
	}
	if err := v.open(stored, passphrase); err != nil {
		return err
	}
	return v.remember()
}

// StayUnlockedIn lets an unlock outlast this process, by way of a file that must be on a tmpfs.
// It unlocks the vault if an earlier process left the key there.
func (v *Vault) StayUnlockedIn(file string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.unlockedFile = file
	remembered, _ := os.ReadFile(file) // Without it, the vault stays locked.
	stored, _ := os.ReadFile(v.hostKeyFile)
	if key, current := bytes.CutPrefix(remembered, stored); current && v.hostKey == nil {
		v.hostKey, _ = unwrap(key, "")
	}
}

// Forget removes the file of StayUnlockedIn, so that the next process starts locked.
func (v *Vault) Forget() error {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.forget()
}

func (v *Vault) forget() error { return os.RemoveAll(v.unlockedFile) }

// remember puts the host key file's contents before the key, which ties it to that very file.
func (v *Vault) remember() error {
	if v.unlockedFile == "" || v.mode != ModePassphrase {
		return v.forget()
	}
	stored, err := os.ReadFile(v.hostKeyFile)
	if err != nil {
		return err
	}
	return durable.WriteFile(v.unlockedFile, append(stored, v.hostKey.String()...), 0o600)
}
