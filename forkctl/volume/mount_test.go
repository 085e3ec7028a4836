package volume

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestMountIsAdoptedByANewProcess(t *testing.T) {
	eachPool(t, func(t *testing.T, p *Pool) {
		ctx := t.Context()
		require.NoError(t, p.Create(ctx, "a", 1<<30, nil))
		at := mounted(t, p, "a", nil)
		options := command(t, "findmnt", "-no", "OPTIONS", at)
		for _, want := range []string{"nosuid", "nodev", "discard", "noinit_itable"} {
			if !strings.Contains(options+command(t, "cat", ext4Options(t, at)), want) {
				t.Errorf("the mount lacks %s", want)
			}
		}

		next, err := OpenPool(ctx, p.config)
		require.NoError(t, err)
		require.NoError(t, next.Mount(ctx, "a", at, nil))
		wantLoops(t, p.config.Dir, 1)
		require.NoError(t, next.Unmount(ctx, "a", at))
		wantLoops(t, p.config.Dir, 0)
		require.NoError(t, next.Unmount(ctx, "a", at))
		require.NoError(t, next.Unmount(ctx, "never-made", at+"/absent"))
	})
}

func ext4Options(t *testing.T, at string) string {
	t.Helper()
	device, err := mountSource(at)
	require.NoError(t, err)
	return "/proc/fs/ext4/" + strings.TrimPrefix(device, "/dev/") + "/options"
}

func TestImageIsNeverAttachedTwice(t *testing.T) {
	eachPool(t, func(t *testing.T, p *Pool) { neverAttachedTwice(t, p, nil) })
}

func neverAttachedTwice(t *testing.T, p *Pool, key []byte) {
	t.Helper()
	ctx := t.Context()
	require.NoError(t, p.Create(ctx, "a", 1<<30, key))
	at, elsewhere := mounted(t, p, "a", key), t.TempDir()+"/elsewhere"
	wantError(t, impatient(func() error { return p.Mount(ctx, "a", elsewhere, key) }), ErrBusy)
	_, err := os.Stat(elsewhere)
	wantError(t, err, fs.ErrNotExist)

	// A detached copy of the mount keeps the filesystem alive unseen, as another namespace would.
	pin, err := unix.OpenTree(unix.AT_FDCWD, at, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	require.NoError(t, err)
	wantError(t, impatient(func() error { return p.Unmount(ctx, "a", at) }), ErrBusy)
	wantError(t, impatient(func() error { return p.Mount(ctx, "a", at, key) }), ErrBusy)
	wantLoops(t, p.config.Dir, 1)
	require.NoError(t, unix.Close(pin))
	require.NoError(t, p.Mount(ctx, "a", at, key))
	wantLoops(t, p.config.Dir, 1)
}

func TestOtherMountsAreLeftAlone(t *testing.T) {
	ctx, p := t.Context(), open(t, embeddedIn(t.TempDir()))
	require.NoError(t, p.Create(ctx, "a", 1<<30, nil))
	require.NoError(t, p.Clone(ctx, "a", "b", ""))
	at := mounted(t, p, "a", nil)
	write(t, at, "note", "a")
	for _, err := range []error{p.Mount(ctx, "b", at, nil), p.Unmount(ctx, "b", at)} {
		if err == nil || !strings.Contains(err.Error(), "something else") {
			t.Errorf("got error %v, want one about the other mount", err)
		}
	}
	wantFile(t, at, "note", "a")
}

func TestFailedMountLeavesNoDevice(t *testing.T) {
	ctx, p := t.Context(), open(t, embeddedIn(t.TempDir()))
	require.NoError(t, p.Create(ctx, "a", 1<<30, nil))
	wantError(t, p.Mount(ctx, "a", t.TempDir(), []byte("a key for a plain image")), ErrWrongKey)
	require.NoError(t, os.Truncate(p.ImagePath("a"), 0))
	require.NoError(t, os.Truncate(p.ImagePath("a"), 1<<30))
	wantError(t, p.Mount(ctx, "a", t.TempDir(), nil), unix.EINVAL)
	wantLoops(t, p.config.Dir, 0)
}

func TestACopyOfAMountInAnotherNamespaceDoesNotKeepTheImage(t *testing.T) {
	ctx, p := t.Context(), open(t, embeddedIn(t.TempDir()))
	require.NoError(t, p.Create(ctx, "a", 1<<30, nil))
	at := mounted(t, p, "a", nil)
	holder := exec.Command("sleep", "600")
	holder.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	require.NoError(t, holder.Start())
	defer func() { _, _ = holder.Process.Kill(), holder.Wait() }()
	require.NoError(t, p.Unmount(ctx, "a", at))
	require.NoError(t, p.Close())
}

func TestImageThatHadErrorsIsCheckedAtItsNextMount(t *testing.T) {
	ctx, p := t.Context(), open(t, embeddedIn(t.TempDir()))
	require.NoError(t, p.Create(ctx, "a", MinImageSize, nil))
	at := mounted(t, p, "a", nil)
	write(t, at, "note", "kept")
	require.NoError(t, withFile(at, unix.Syncfs))
	if p.HasFailed("a", at) {
		t.Fatal("a sound image counts as failed")
	}
	device, err := mountSource(at)
	require.NoError(t, err)
	write(t, "/sys/fs/ext4/"+filepath.Base(device), "trigger_fs_error", "a test")
	if !p.HasFailed("a", at) {
		t.Fatal("a read-only image counts as sound")
	}
	wantError(t, p.Grow(ctx, "a", at, 2*MinImageSize, nil), ErrNeedsCheck)

	require.NoError(t, p.Unmount(ctx, "a", at))
	require.NoError(t, p.Mount(ctx, "a", at, nil))
	wantFile(t, at, "note", "kept")
	if err := p.Grow(ctx, "a", at, 2*MinImageSize, nil); p.HasFailed("a", at) || errors.Is(err, ErrNeedsCheck) {
		t.Fatalf("the image is still marked (%v)", err)
	}
}

func TestEmptiedJournalFreesSpaceAndLosesNothing(t *testing.T) {
	ctx, p := t.Context(), open(t, embeddedIn(t.TempDir()))
	require.NoError(t, p.Create(ctx, "a", 1<<30, nil))
	at := mounted(t, p, "a", nil)
	for range 100 {
		write(t, at, "note", "kept")
		require.NoError(t, withFile(at, unix.Syncfs))
	}
	before := p.allocated("a")
	p.EmptyJournal("a", at)
	if after := p.allocated("a"); after > before-1<<20 {
		t.Errorf("the image went from %s to %s", size(before), size(after))
	}
	write(t, at, "later", "kept too")
	require.NoError(t, p.Clone(ctx, "a", "b", at))
	clone := mounted(t, p, "b", nil)
	wantFile(t, clone, "note", "kept")
	wantFile(t, clone, "later", "kept too")
}

func TestCloneOfASettledJournalHasLittleToReplay(t *testing.T) {
	ctx, p := t.Context(), open(t, embeddedIn(t.TempDir()))
	require.NoError(t, p.Create(ctx, "a", 10<<30, nil))
	at := mounted(t, p, "a", nil)
	const folders = 1000
	for i := range folders {
		require.NoError(t, os.Mkdir(filepath.Join(at, strconv.Itoa(i)), 0o700))
	}
	replayedMiB := func(id string) float64 {
		require.NoError(t, p.Clone(ctx, "a", id, at))
		require.NoError(t, btrfsCommit(p.imagesDir()))
		before, err := p.Usage()
		require.NoError(t, err)
		_, err = os.Stat(filepath.Join(mounted(t, p, id, nil), strconv.Itoa(folders-1)))
		require.NoError(t, errors.Join(err, btrfsCommit(p.imagesDir())))
		after, err := p.Usage()
		require.NoError(t, err)
		return float64(before.Free-after.Free) / (1 << 20)
	}
	unsettled := replayedMiB("b")
	require.NoError(t, p.SettleJournal("a", at))
	if settled := replayedMiB("c"); unsettled < 3 || settled > 1 {
		t.Errorf("mounting a clone took %.1f MiB, and %.1f MiB once the journal was settled", unsettled, settled)
	}
}
