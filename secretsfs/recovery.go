package secretsfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"bulkhead/internal/durable"
)

// A marker is a file beside the host key, with this suffix. It holds the public key, so that it says nothing of another.
type marker string

const (
	// unused says that the key has sealed nothing and was never exported, so replacing it loses nothing.
	unused marker = ".unused"
	// exported says that a recovery key was exported.
	exported marker = ".exported"
)

// HostKeyFile returns where the host key of a state folder is: at outside, unless an earlier release left it in the folder.
func HostKeyFile(stateDir, outside string) string {
	inside := filepath.Join(stateDir, "host.key")
	if _, err := os.Lstat(inside); errors.Is(err, fs.ErrNotExist) {
		return outside
	}
	return inside
}

// File returns the path of the host key.
func (v *Vault) File() string { return v.hostKeyFile }

// ExportRecoveryKey returns the host key in the clear. Saved as the host key file, it opens the vault on any machine.
func (v *Vault) ExportRecoveryKey() (string, error) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if v.hostKey == nil {
		return "", ErrLocked
	}
	if err := errors.Join(v.unmark(unused), v.mark(exported)); err != nil {
		return "", err
	}
	return v.hostKey.String(), nil
}

// Exported reports whether a recovery key was ever exported.
func (v *Vault) Exported() bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.marked(exported)
}

func (v *Vault) marked(m marker) bool {
	recipient, err := os.ReadFile(v.hostKeyFile + string(m))
	return err == nil && (v.hostKey == nil || string(recipient) == v.hostKey.Recipient().String())
}

func (v *Vault) mark(m marker) error {
	if v.marked(m) {
		return nil
	}
	return durable.WriteFile(v.hostKeyFile+string(m), []byte(v.hostKey.Recipient().String()), 0o600)
}

func (v *Vault) unmark(m marker) error {
	if !v.marked(m) {
		return nil
	}
	return errors.Join(os.RemoveAll(v.hostKeyFile+string(m)), durable.Sync(filepath.Dir(v.hostKeyFile)))
}
