// Package secretsfs keeps what must stay out of repos' images.
//
// A Vault is a folder of files, each sealed with age to one host key. A file names its version and its
// owner inside the seal, so that one which was moved or swapped is refused.
package secretsfs

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"filippo.io/age"

	"bulkhead/internal/durable"
	"bulkhead/internal/fault"
	"bulkhead/internal/lazy"
)

const (
	sealedVersion = 1
	sealedSuffix  = ".key.age"
)

var (
	// ErrNoKey means that the vault has no key for an id.
	ErrNoKey = fault.New(fault.Failed, "its key is missing").Try("Put back the repo's file in the state folder's keys/ from a backup; the image is unchanged")
	// ErrNoHostKey means that there are sealed files, and the key that opens them is gone.
	ErrNoHostKey = errors.New("the host key is missing")
	// ErrWrongHostKey means that a file was sealed with another host key.
	ErrWrongHostKey = errors.New("it was sealed with a different host key")
	// ErrSealedElsewhere means that systemd-creds cannot open the host key, as on another machine or with a cleared TPM.
	ErrSealedElsewhere = errors.New("this machine cannot unseal the host key")
	// ErrLocked means that the host key waits for its passphrase.
	ErrLocked = fault.New(fault.Failed, "the host key is locked").Try("Give its passphrase", "sudo", "bulkhead", "unlock")
	// ErrWrongPassphrase means that a passphrase does not open the host key.
	ErrWrongPassphrase = fault.New(fault.Denied, "that is not the host key's passphrase").Try("Try again", "sudo", "bulkhead", "unlock")
	// ErrBadMode means that a mode is unknown, or lacks its passphrase.
	ErrBadMode = fault.New(fault.Usage, "the host key is unchanged").Try("See the choices", "bulkhead", "host-key", "set", "--help")

	idPattern = lazy.Regexp(`^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$`)
)

// Vault holds the keys of images. Calls about different ids may run at once.
type Vault struct {
	dir, hostKeyFile string

	mu           sync.RWMutex
	mode         Mode
	hostKey      *age.X25519Identity // nil while locked
	unlockedFile string
}

type sealedKey struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
	Key     []byte `json:"key"`
}

// OpenVault opens the sealed files in dir. It makes the host key on first use, and never once anything
// is sealed. If a passphrase holds the host key, the vault starts locked.
func OpenVault(dir, hostKeyFile string) (*Vault, error) {
	v := &Vault{dir: dir, hostKeyFile: hostKeyFile}
	err := errors.Join(os.MkdirAll(dir, 0o700), durable.RemoveDrafts(dir, ""), durable.RemoveDrafts(filepath.Dir(hostKeyFile), filepath.Base(hostKeyFile)))
	if err == nil {
		err = v.loadHostKey()
	}
	if err != nil {
		return nil, fmt.Errorf("open key vault: %w", err)
	}
	return v, nil
}

// NewImageKey makes and stores a key of 256 random bits, as 64 hex digits that a person can keep as
// text. It never replaces a key: it wraps fs.ErrExist.
func (v *Vault) NewImageKey(id string) ([]byte, error) {
	var random [32]byte
	_, _ = rand.Read(random[:]) // It never fails.
	key := hex.AppendEncode(nil, random[:])
	if err := v.seal(id, key); err != nil {
		return nil, fmt.Errorf("store key of image %s: %w", id, err)
	}
	return key, nil
}

// ImageKey returns a stored key, or wraps ErrNoKey.
func (v *Vault) ImageKey(id string) ([]byte, error) {
	key, err := v.unseal(id)
	if err != nil {
		return nil, fmt.Errorf("unlock image %s: %w", id, err)
	}
	return key, nil
}

// Has reports whether a key is stored for an id, even while the vault is locked.
func (v *Vault) Has(id string) bool {
	path, err := v.path(id)
	if err == nil {
		_, err = os.Lstat(path)
	}
	return err == nil
}

// CopyImageKey gives a clone the key of its origin, which it keeps when the origin is removed.
func (v *Vault) CopyImageKey(from, to string) error {
	key, err := v.ImageKey(from)
	if err != nil {
		return err
	}
	defer clear(key)
	if err := v.seal(to, key); err != nil {
		return fmt.Errorf("store key of image %s: %w", to, err)
	}
	return nil
}

// Remove deletes an id's key, if it has one.
func (v *Vault) Remove(id string) error {
	path, err := v.path(id)
	if err != nil {
		return err
	}
	if err := os.Remove(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return fmt.Errorf("remove key of image %s: %w", id, err)
	}
	return durable.Sync(v.dir)
}

func (v *Vault) path(id string) (string, error) {
	if !idPattern.MatchString(id) {
		return "", fmt.Errorf("%q is not an id: %w", id, fs.ErrInvalid)
	}
	return filepath.Join(v.dir, id+sealedSuffix), nil
}

func (v *Vault) seal(id string, key []byte) error { return v.write(id, key, false) }

func (v *Vault) write(id string, key []byte, replace bool) error {
	path, err := v.path(id)
	if err != nil {
		return err
	}
	if !replace && v.Has(id) {
		return fs.ErrExist
	}
	v.mu.RLock() // Held to the end, since SetMode may replace the host key of an empty vault.
	defer v.mu.RUnlock()
	if v.hostKey == nil {
		return ErrLocked
	}
	if err := v.unmark(unused); err != nil {
		return err
	}
	var sealed bytes.Buffer
	plain, err := json.Marshal(sealedKey{sealedVersion, id, key})
	if err := errors.Join(err, encrypt(&sealed, v.hostKey.Recipient(), plain)); err != nil {
		return err
	}
	return durable.WriteFile(path, sealed.Bytes(), 0o600)
}

func (v *Vault) unseal(id string) ([]byte, error) {
	path, err := v.path(id)
	if err != nil {
		return nil, err
	}
	sealed, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w (%s)", ErrNoKey, path)
	}
	if err != nil {
		return nil, err
	}
	v.mu.RLock()
	defer v.mu.RUnlock()
	if v.hostKey == nil {
		return nil, ErrLocked
	}
	r, err := age.Decrypt(bytes.NewReader(sealed), v.hostKey)
	if _, mismatch := errors.AsType[*age.NoIdentityMatchError](err); mismatch {
		return nil, fmt.Errorf("%s: %w", path, ErrWrongHostKey)
	}
	var content sealedKey
	if err == nil {
		err = json.NewDecoder(r).Decode(&content)
	}
	switch {
	case content.Version > sealedVersion:
		return nil, fmt.Errorf("%s has version %d, and this Bulkhead reads version %d: upgrade Bulkhead", path, content.Version, sealedVersion)
	case err != nil:
		return nil, fmt.Errorf("%s is damaged: %w", path, err)
	case content.Version != sealedVersion:
		return nil, fmt.Errorf("%s is damaged: it has no version", path)
	case content.ID != id:
		return nil, fmt.Errorf("%s holds the key of %q", path, content.ID)
	}
	return content.Key, nil
}
