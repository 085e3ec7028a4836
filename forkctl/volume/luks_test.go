package volume

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var testKey = []byte("6d1f0c7be2a94853a7c1d2e3f405162738495a6b7c8d9eafb0c1d2e3f4051627")

// encryptingPool opens a pool, and checks at the end that it has no mapping left.
func encryptingPool(t *testing.T) *Pool {
	t.Helper()
	if errors.Is(CanEncrypt(), ErrNoDMCrypt) {
		t.Skip("needs dm-crypt: make test-vm")
	}
	p := open(t, embeddedIn(t.TempDir()))
	t.Cleanup(func() { wantMappings(t, p, 0) })
	return p
}

func wantMappings(t *testing.T, p *Pool, want int) {
	t.Helper()
	if table := command(t, "dmsetup", "ls"); strings.Count(table, p.id) != want {
		t.Fatalf("want %d mappings, and have:\n%s", want, table)
	}
}

func TestEncryptionIsNeverDropped(t *testing.T) {
	p := open(t, embeddedIn(t.TempDir()))
	err := p.Create(t.Context(), "a", 1<<30, testKey)
	// dmsetup is asked, since CanEncrypt is under test. The control device can exist with no driver behind it.
	if err != nil && exec.Command("dmsetup", "target-version", "crypt").Run() != nil {
		wantError(t, err, ErrNoDMCrypt)
		wantImages(t, p, "")
		return
	}
	require.NoError(t, err)
	command(t, "cryptsetup", "isLuks", "--type=luks2", p.ImagePath("a"))
	wantError(t, p.Create(t.Context(), "b", 1<<30, []byte{}), ErrWrongKey)
	wantImages(t, p, "a")
}

func TestLUKSCloneIsIndependent(t *testing.T) { cloneIsIndependent(t, encryptingPool(t), testKey) }

func TestLUKSTakesOnlyWhatItHolds(t *testing.T) { takesOnlyWhatItHolds(t, encryptingPool(t), testKey) }

func TestLUKSIsNeverAttachedTwice(t *testing.T) { neverAttachedTwice(t, encryptingPool(t), testKey) }

func TestLUKSHidesDataAndKey(t *testing.T) {
	ctx, p := t.Context(), encryptingPool(t)
	require.NoError(t, p.Create(ctx, "plain", MinImageSize, nil))
	require.NoError(t, p.Create(ctx, "parent", MinImageSize, testKey))
	require.NoError(t, p.Clone(ctx, "parent", "fork", ""))
	for id, key := range map[string][]byte{"plain": nil, "parent": testKey, "fork": testKey} {
		at := mounted(t, p, id, key)
		write(t, at, "note", "canary-"+id+"\n")
		require.NoError(t, p.Unmount(ctx, id, at))
	}
	require.NoError(t, p.Close())
	found := command(t, "grep", "-aoF", "-e", "canary-plain", "-e", "canary-parent", "-e", "canary-fork", "-e", string(testKey),
		p.config.BackingFile)
	if rest := strings.ReplaceAll(found, "canary-plain\n", ""); rest != "" {
		t.Errorf("the raw pool holds %q", rest)
	}
}

func TestLUKSWrongKeyChangesNothing(t *testing.T) {
	ctx, p, at := t.Context(), encryptingPool(t), t.TempDir()
	require.NoError(t, p.Create(ctx, "a", MinImageSize, testKey))
	before := command(t, "cksum", p.ImagePath("a"))
	for _, key := range [][]byte{nil, {}, testKey[1:]} {
		wantError(t, p.Mount(ctx, "a", at, key), ErrWrongKey)
		wantMappings(t, p, 0)
		wantLoops(t, p.config.Dir, 0)
	}
	if command(t, "cksum", p.ImagePath("a")) != before {
		t.Error("the image changed")
	}
	mounted(t, p, "a", testKey)
	wantMappings(t, p, 1)
}

func TestLUKSMappingLeftByACrash(t *testing.T) {
	ctx, p, at := t.Context(), encryptingPool(t), t.TempDir()
	require.NoError(t, p.Create(ctx, "a", MinImageSize, testKey))
	crash := func() {
		require.NoError(t, withLoop(ctx, p.ImagePath("a"), func(loop string) error {
			return run(ctx, testKey, "cryptsetup", "open", "--key-file=-", loop, p.mapping("a"))
		}))
		wantMappings(t, p, 1)
	}
	crash()
	require.NoError(t, p.Mount(ctx, "a", at, testKey))
	require.NoError(t, p.Mount(ctx, "a", at, testKey))
	require.NoError(t, p.Unmount(ctx, "a", at))
	crash()
	require.NoError(t, p.Unmount(ctx, "a", at))
	crash()
	require.NoError(t, p.Remove(ctx, "a"))
	if _, err := os.Lstat(mappingDevice(p.mapping("a"))); err == nil {
		t.Error("the mapping's device node is left")
	}
}

func TestLUKSIsStandard(t *testing.T) {
	p := encryptingPool(t)
	require.NoError(t, p.Create(t.Context(), "a", MinImageSize, testKey))
	unlock := exec.Command("cryptsetup", "open", "--test-passphrase", p.ImagePath("a"))
	unlock.Stdin = strings.NewReader(string(testKey) + "\n") // As a person types it.
	require.NoError(t, unlock.Run())
	if dump := command(t, "cryptsetup", "luksDump", p.ImagePath("a")); strings.Count(dump, "Iterations: 1000\n") != 2 {
		t.Errorf("unlocking is slowed by key derivation:\n%s", dump)
	}
}
