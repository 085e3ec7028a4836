package secretsfs

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Tests leave the machine's own TPM alone.
func init() { tpmDevice = "" }

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

// vaultWithKey returns a vault that holds one key, under the id "a".
func vaultWithKey(t *testing.T) (v *Vault, hostKeyFile string, key []byte) {
	t.Helper()
	hostKeyFile = filepath.Join(t.TempDir(), "etc", "host.key")
	v, err := OpenVault(filepath.Join(t.TempDir(), "keys"), hostKeyFile)
	require.NoError(t, err)
	key, err = v.NewImageKey("a")
	require.NoError(t, err)
	return v, hostKeyFile, key
}

func wantKey(t *testing.T, v *Vault, id string, want []byte) {
	t.Helper()
	if got, err := v.ImageKey(id); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("the key of %s is %q (%v), want %q", id, got, err, want)
	}
}

func TestKeysAreSealedAndKept(t *testing.T) {
	v, hostKeyFile, key := vaultWithKey(t)
	other, err := v.NewImageKey("b")
	if err != nil || len(key) != 64 || bytes.Equal(key, other) {
		t.Fatalf("got the keys %q and %q (%v)", key, other, err)
	}
	for _, path := range []string{hostKeyFile, v.dir, filepath.Join(v.dir, "a.key.age")} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is open to others (%v)", path, err)
		}
	}
	_, err = v.NewImageKey("a")
	wantError(t, err, fs.ErrExist)
	wantError(t, v.CopyImageKey("b", "a"), fs.ErrExist)
	require.NoError(t, v.CopyImageKey("a", "fork"))
	require.NoError(t, v.Remove("a"))
	require.NoError(t, v.Remove("a"))

	v, err = OpenVault(v.dir, hostKeyFile)
	require.NoError(t, err)
	wantKey(t, v, "fork", key)
	wantError(t, v.CopyImageKey("a", "c"), ErrNoKey)
	wantError(t, v.Remove("../keys/b"), fs.ErrInvalid)
}

func TestHostKeyIsNeverReplaced(t *testing.T) {
	v, hostKeyFile, key := vaultWithKey(t)
	saved, err := os.ReadFile(hostKeyFile)
	require.NoError(t, err)
	require.NoError(t, os.Remove(hostKeyFile))
	_, err = OpenVault(v.dir, hostKeyFile)
	wantError(t, err, ErrNoHostKey)
	_, err = os.Stat(hostKeyFile)
	wantError(t, err, fs.ErrNotExist)

	require.NoError(t, os.WriteFile(hostKeyFile, saved[:40], 0o600))
	if _, err = OpenVault(v.dir, hostKeyFile); err == nil || strings.Contains(err.Error(), string(saved[20:40])) {
		t.Fatalf("got error %v, want one that does not quote the key", err)
	}

	_, otherHostKey, _ := vaultWithKey(t)
	_, err = OpenVault(v.dir, otherHostKey)
	wantError(t, err, ErrWrongHostKey)

	require.NoError(t, os.WriteFile(hostKeyFile, bytes.ReplaceAll(saved, []byte("\n"), []byte("\r\n")), 0o600))
	v, err = OpenVault(v.dir, hostKeyFile)
	require.NoError(t, err)
	wantKey(t, v, "a", key)
}

func TestMovedAndDamagedFilesAreRefused(t *testing.T) {
	v, _, _ := vaultWithKey(t)
	sealed, err := os.ReadFile(filepath.Join(v.dir, "a.key.age"))
	require.NoError(t, err)
	for want, content := range map[string][]byte{`holds the key of "a"`: sealed, "is damaged": sealed[:len(sealed)-1]} {
		require.NoError(t, os.WriteFile(filepath.Join(v.dir, "b.key.age"), content, 0o600))
		if _, err := v.ImageKey("b"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want %q", err, want)
		}
	}
}
