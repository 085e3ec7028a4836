package secretsfs

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func reopen(t *testing.T, v *Vault) *Vault {
	t.Helper()
	next, err := OpenVault(v.dir, v.hostKeyFile)
	require.NoError(t, err)
	return next
}

func TestLongPassphraseLocksTheVault(t *testing.T) {
	v, _, key := vaultWithKey(t)
	memory := filepath.Join(t.TempDir(), "unlocked")
	v.StayUnlockedIn(memory)
	require.NoError(t, v.SetMode(ModePassphrase, "caf\u00e9"))

	restarted := reopen(t, v)
	restarted.StayUnlockedIn(memory)
	wantKey(t, restarted, "a", key)
	require.NoError(t, restarted.Forget())

	v = reopen(t, v)
	v.StayUnlockedIn(memory)
	_, err := v.ImageKey("a")
	wantError(t, err, ErrLocked)
	_, err = v.NewImageKey("b")
	wantError(t, err, ErrLocked)
	wantError(t, v.SetMode(ModeFile, ""), ErrLocked)
	wantError(t, v.Unlock("cafe"), ErrWrongPassphrase)
	foreign, _, _ := vaultWithKey(t)
	foreign.hostKeyFile = v.hostKeyFile
	wantError(t, reopen(t, foreign).Unlock("caf\u00e9"), ErrWrongHostKey)
	require.NoError(t, v.Unlock("cafe\u0301")) // The same word, as another keyboard spells it.
	wantKey(t, v, "a", key)

	require.NoError(t, v.SetMode(ModeFile, ""))
	wantKey(t, reopen(t, v), "a", key)
	if _, err := os.Stat(memory); err == nil {
		t.Error("the unlocked key is still remembered")
	}
}

func TestOnlyAnUnusedHostKeyIsReplaced(t *testing.T) {
	for name, c := range map[string]struct {
		use      func(*Vault) error
		replaced bool
	}{
		"unused":   {func(*Vault) error { return nil }, true},
		"exported": {func(v *Vault) error { _, err := v.ExportRecoveryKey(); return err }, false},
		"a recovery key in its place": {func(v *Vault) (err error) {
			v.hostKey, err = age.GenerateX25519Identity()
			return errors.Join(err, os.WriteFile(v.hostKeyFile, []byte(v.hostKey.String()), 0o600))
		}, false},
		"with its state folder moved away": {func(v *Vault) error {
			_, err := v.NewImageKey("a")
			return errors.Join(err, os.Rename(v.dir, v.dir+".old"))
		}, false},
	} {
		dir := t.TempDir()
		v, err := OpenVault(filepath.Join(dir, "keys"), filepath.Join(dir, "host.key"))
		require.NoError(t, err)
		require.NoError(t, c.use(v))
		first := v.hostKey.String()
		v = reopen(t, v)
		require.NoError(t, v.SetMode(ModeFile, ""))
		require.Equal(t, c.replaced, v.hostKey.String() != first, name)
	}
}

func TestRecoveryKeyOpensTheVaultAsPeopleSaveIt(t *testing.T) {
	v, _, key := vaultWithKey(t)
	require.False(t, v.Exported())
	recovery, err := v.ExportRecoveryKey()
	require.NoError(t, err)
	require.True(t, reopen(t, v).Exported())
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(recovery + "\r\n")
	require.NoError(t, err)
	for _, saved := range []string{recovery, "\ufeff" + recovery + "\r\n", "for the shop's server:\n  " + recovery + " \n\n", utf16} {
		file := filepath.Join(t.TempDir(), "host.key")
		require.NoError(t, os.WriteFile(file, []byte(saved), 0o600))
		elsewhere, err := OpenVault(v.dir, file)
		require.NoError(t, err)
		wantKey(t, elsewhere, "a", key)
	}
}

func TestNewInstallStartsThoughItsTPMFails(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	tpmDevice = os.DevNull
	t.Cleanup(func() { tpmDevice = "" })
	v, _, key := vaultWithKey(t)
	require.Equal(t, ModeFile, v.Mode())
	require.ErrorIs(t, v.SetMode(ModeTPM, ""), exec.ErrNotFound)
	wantKey(t, reopen(t, v), "a", key)
}

func TestModeThatCannotBeReadBackIsRefused(t *testing.T) {
	v, hostKeyFile, _ := vaultWithKey(t)
	before, err := os.ReadFile(hostKeyFile)
	require.NoError(t, err)
	broken := t.TempDir()
	script := "#!/bin/sh\n[ $1 = encrypt ] && echo sealed && exit\necho no TPM >&2\nexit 1\n"
	require.NoError(t, os.WriteFile(filepath.Join(broken, "systemd-creds"), []byte(script), 0o700))
	t.Setenv("PATH", broken)
	if err := v.SetMode(ModeSystemdCreds, ""); err == nil || !strings.Contains(err.Error(), "no TPM") {
		t.Errorf("got error %v, want what systemd-creds said", err)
	}
	if after, _ := os.ReadFile(hostKeyFile); !bytes.Equal(before, after) || v.Mode() != ModeFile {
		t.Error("the host key changed")
	}
}
