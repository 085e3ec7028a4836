package secretsfs

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"filippo.io/age"

	"bulkhead/internal/durable"
)

// loadHostKey reads the host key, an age identity file, or makes it if nothing is sealed yet.
func (v *Vault) loadHostKey(path string) (*age.X25519Identity, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return v.makeHostKey(path)
	}
	if err != nil {
		return nil, err
	}
	key, err := age.ParseX25519Identity(string(bytes.TrimSpace(data)))
	if err != nil { // The cause may quote the key.
		return nil, fmt.Errorf("%s is not a host key", path)
	}
	return key, nil
}

func (v *Vault) makeHostKey(path string) (*age.X25519Identity, error) {
	entries, err := os.ReadDir(v.dir)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return strings.HasSuffix(e.Name(), sealedSuffix) }) {
		return nil, fmt.Errorf("%w (%s), and the files in %s are sealed with it", ErrNoHostKey, path, v.dir)
	}
	key, err := age.GenerateX25519Identity()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	return key, durable.WriteFile(path, []byte(key.String()+"\n"), 0o600)
}
