package volume

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"bulkhead/internal/testhost"
)

func TestMain(m *testing.M) { testhost.Main(m) }

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func command(t *testing.T, name string, args ...string) string {
	t.Helper()
	out, err := exec.Command(name, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", name, args, err, out)
	}
	return string(out)
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting until %s", what)
		}
	}
}

// impatient shortens the wait for something that the test holds on purpose.
func impatient(call func() error) error {
	defer func(usual time.Duration) { patience = usual }(patience)
	patience = 100 * time.Millisecond
	return call()
}

// filesystem mounts a throwaway filesystem, and returns its folder.
func filesystem(t *testing.T, bytes int64, fsType string, mkfsArgs ...string) string {
	t.Helper()
	file, dir := filepath.Join(t.TempDir(), "disk"), t.TempDir()
	require.NoError(t, createSparse(file, bytes))
	require.NoError(t, withLoop(t.Context(), file, func(device string) error {
		command(t, "mkfs."+fsType, append(mkfsArgs, "-q", device)...)
		return unix.Mount(device, dir, fsType, 0, "")
	}))
	t.Cleanup(func() {
		require.NoError(t, unmount(context.Background(), dir, file, ""))
		require.NoError(t, awaitDetach(context.Background(), file))
	})
	return dir
}

func embeddedIn(dir string) PoolConfig {
	return PoolConfig{Dir: filepath.Join(dir, "the pool"), BackingFile: filepath.Join(dir, "pool.img")}
}

func open(t *testing.T, config PoolConfig) *Pool {
	t.Helper()
	p, err := OpenPool(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, p.Close()) })
	return p
}

func eachPool(t *testing.T, test func(*testing.T, *Pool)) {
	t.Helper()
	t.Run("embedded", func(t *testing.T) { test(t, open(t, embeddedIn(t.TempDir()))) })
	for _, kind := range []Kind{Btrfs, XFS} {
		t.Run(string(kind), func(t *testing.T) {
			test(t, open(t, PoolConfig{Dir: filesystem(t, 2<<30, string(kind))}))
		})
	}
}

// mounted mounts an image until the test ends, and returns its folder.
func mounted(t *testing.T, p *Pool, id string, key []byte) string {
	t.Helper()
	at := filepath.Join(t.TempDir(), "mount of "+id)
	require.NoError(t, p.Mount(t.Context(), id, at, key))
	t.Cleanup(func() { require.NoError(t, p.Unmount(context.Background(), id, at)) })
	return at
}

func write(t *testing.T, dir, name, content string) {
	t.Helper()
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
}

func wantFile(t *testing.T, dir, name, want string) {
	t.Helper()
	got, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil || string(got) != want {
		t.Fatalf("%s holds %q (%v), want %q", name, got, err, want)
	}
}

// fill writes a file of random bytes through to the pool.
func fill(t *testing.T, dir, name string, mebibytes int) {
	t.Helper()
	block := make([]byte, 1<<20)
	_, _ = rand.Read(block)
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), bytes.Repeat(block, mebibytes), 0o600))
	require.NoError(t, withFile(dir, unix.Syncfs))
}

func stat(t *testing.T, path string) (st unix.Stat_t) {
	t.Helper()
	require.NoError(t, unix.Stat(path, &st))
	return st
}

func allocated(t *testing.T, path string) int64 {
	t.Helper()
	return stat(t, path).Blocks * 512
}

// wantLoops asks sysfs, and not the package, how many loop devices have a file beneath dir.
func wantLoops(t *testing.T, dir string, want int) {
	t.Helper()
	paths, err := filepath.Glob("/sys/block/loop*/loop/backing_file")
	require.NoError(t, err)
	var found []string
	for _, path := range paths {
		if file, err := os.ReadFile(path); err == nil && strings.HasPrefix(string(file), dir+"/") {
			found = append(found, string(file))
		}
	}
	if len(found) != want {
		t.Fatalf("loop devices have %q attached, want %d files", found, want)
	}
}

func wantImages(t *testing.T, p *Pool, want string) {
	t.Helper()
	ids, err := p.List()
	if got := strings.Join(ids, " "); err != nil || got != want {
		t.Fatalf("the pool lists %q (%v), want %q", got, err, want)
	}
}
