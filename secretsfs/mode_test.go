package secretsfs

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func reopen(t *testing.T, v *Vault) *Vault {
	t.Helper()
	next, err := OpenVault(v.dir, v.hostKeyFile)
	require.NoError(t, err)
	return next
}

func TestPassphraseLocksTheVault(t *testing.T) {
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
	require.NoError(t, v.Unlock("cafe\u0301")) // The same word, as another keyboard spells it.
	wantKey(t, v, "a", key)

	require.NoError(t, v.SetMode(ModeFile, ""))
	wantKey(t, reopen(t, v), "a", key)
	if _, err := os.Stat(memory); err == nil {
		t.Error("the unlocked key is still remembered")
	}
}

func TestEmptyVaultGetsANewHostKey(t *testing.T) {
	v, _, _ := vaultWithKey(t)
	first := v.hostKey
	require.NoError(t, v.SetMode(ModeFile, ""))
	if v.hostKey != first {
		t.Fatal("the host key of a sealed file was replaced")
	}
	require.NoError(t, v.Remove("a"))
	require.NoError(t, v.SetMode(ModeFile, ""))
	if v.hostKey == first {
		t.Error("the host key that was on the disk in the clear is still in use")
	}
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
