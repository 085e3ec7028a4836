package volume

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestCloneIsIndependent(t *testing.T) {
	eachPool(t, func(t *testing.T, p *Pool) { cloneIsIndependent(t, p, nil) })
}

func cloneIsIndependent(t *testing.T, p *Pool, key []byte) {
	t.Helper()
	ctx := t.Context()
	require.NoError(t, p.Create(ctx, "parent", 1<<30, key))
	parent := mounted(t, p, "parent", key)
	fill(t, parent, "bulk", 64)
	before, err := p.Usage()
	require.NoError(t, err)
	write(t, parent, "note", "never synced by its writer")
	require.NoError(t, p.Clone(ctx, "parent", "fork", parent))
	if after, _ := p.Usage(); before.Free-after.Free > 32<<20 {
		t.Errorf("the clone took %s", size(before.Free-after.Free))
	}
	write(t, parent, "note", "parent")

	fork := mounted(t, p, "fork", key)
	wantFile(t, fork, "note", "never synced by its writer")
	write(t, fork, "note", "fork")
	require.NoError(t, p.Unmount(ctx, "parent", parent))
	require.NoError(t, p.Unmount(ctx, "fork", fork))
	wantLoops(t, p.config.Dir, 0)
	wantImages(t, p, "fork parent")

	require.NoError(t, p.Mount(ctx, "parent", parent, key))
	wantFile(t, parent, "note", "parent")
	require.NoError(t, p.Unmount(ctx, "parent", parent))
	require.NoError(t, p.Remove(ctx, "parent"))
	require.NoError(t, p.Remove(ctx, "parent"))
	wantImages(t, p, "fork")
	require.NoError(t, p.Mount(ctx, "fork", fork, key))
	wantFile(t, fork, "note", "fork")
}

// The writer syncs record n into one file and then into another, so no instant has the second ahead.
func TestCloneUnderWritesIsOneInstant(t *testing.T) {
	eachPool(t, func(t *testing.T, p *Pool) {
		require.NoError(t, p.Create(t.Context(), "parent", 1<<30, nil))
		parent := mounted(t, p, "parent", nil)
		ctx, stop := context.WithCancel(t.Context())
		var writer sync.WaitGroup
		defer writer.Wait()
		defer stop()
		writer.Go(func() {
			for ctx.Err() == nil {
				if err := errors.Join(appendRecord(parent+"/first"), appendRecord(parent+"/second")); err != nil {
					t.Error(err)
					return
				}
			}
		})
		eventually(t, "the writer starts", func() bool { _, err := os.Stat(parent + "/second"); return err == nil })
		for i := range 4 {
			id, committed := fmt.Sprint("fork", i), stat(t, parent+"/second").Size
			require.NoError(t, p.Clone(ctx, "parent", id, parent))
			fork := mounted(t, p, id, nil)
			first, second := stat(t, fork+"/first").Size, stat(t, fork+"/second").Size
			if second < committed || first < second || first > second+1 {
				t.Errorf("%s has %d and %d records, and %d were committed before it", id, first, second, committed)
			}
			wantFile(t, fork, "second", strings.Repeat("x", int(second)))
			require.NoError(t, p.Unmount(ctx, id, fork))
			command(t, "e2fsck", "-fn", p.ImagePath(id))
		}
	})
}

func appendRecord(path string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND|os.O_SYNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.WriteString("x")
	return errors.Join(err, f.Close())
}

func TestImageTakesOnlyWhatItHolds(t *testing.T) {
	eachPool(t, func(t *testing.T, p *Pool) { takesOnlyWhatItHolds(t, p, nil) })
}

func takesOnlyWhatItHolds(t *testing.T, p *Pool, key []byte) {
	t.Helper()
	require.NoError(t, p.Create(t.Context(), "big", 128<<30, key))
	at, image := mounted(t, p, "big", key), p.ImagePath("big")
	empty := allocated(t, image)
	if empty > 32<<20 {
		t.Errorf("an empty image takes %s", size(empty))
	}
	if p.kind == Btrfs && !strings.Contains(strings.Fields(command(t, "lsattr", image))[0], "C") {
		t.Error("the image is not nodatacow")
	}
	fill(t, at, "bulk", 64)
	if grown := allocated(t, image) - empty; grown < 64<<20 {
		t.Fatalf("64 MiB of data took %s", size(grown))
	}
	require.NoError(t, os.Remove(at+"/bulk"))
	eventually(t, "the deleted data is freed", func() bool {
		require.NoError(t, withFile(at, unix.Syncfs))
		return allocated(t, image) < empty+16<<20
	})
}

func TestBadRequestsChangeNothing(t *testing.T) {
	ctx, p := t.Context(), open(t, embeddedIn(t.TempDir()))
	require.NoError(t, p.Create(ctx, "kept", MinImageSize, nil))
	at := mounted(t, p, "kept", nil)
	write(t, at, "note", "kept")
	cancelled, cancel := context.WithCancel(ctx)
	cancel()

	wantError(t, p.Create(ctx, "kept", 1<<30, nil), fs.ErrExist)
	wantError(t, p.Clone(ctx, "kept", "kept", ""), fs.ErrExist)
	wantError(t, p.Clone(ctx, "absent", "new", ""), fs.ErrNotExist)
	wantError(t, p.Clone(ctx, "kept", "new", at+"/absent"), fs.ErrNotExist)
	wantError(t, p.Mount(ctx, "absent", t.TempDir(), nil), fs.ErrNotExist)
	wantError(t, p.Create(ctx, "new", MinImageSize-1, nil), ErrBadSize)
	wantError(t, p.Create(ctx, "new", MaxImageSize+1, nil), ErrBadSize)
	wantError(t, p.Create(cancelled, "new", 1<<30, nil), context.Canceled)
	wantError(t, impatient(func() error { return p.Remove(ctx, "kept") }), ErrBusy)
	for _, id := range []string{"", ".", "..", "../images", "a/b", "-a", "a\n", strings.Repeat("a", 101)} {
		wantError(t, p.Create(ctx, id, 1<<30, nil), fs.ErrInvalid)
		wantError(t, p.Clone(ctx, "kept", id, ""), fs.ErrInvalid)
		wantError(t, p.Remove(ctx, id), fs.ErrInvalid)
	}
	wantImages(t, p, "kept")
	wantFile(t, at, "note", "kept")
}

func TestFailedAndHalfMadeImagesAreCleared(t *testing.T) {
	eachPool(t, func(t *testing.T, p *Pool) {
		ctx := t.Context()
		for _, id := range []string{"again", "gone"} { // As a crash during Create leaves them.
			require.NoError(t, p.folders.create(p.folder(id)))
			require.NoError(t, createSparse(filepath.Join(p.folder(id), draftName), 1<<30))
		}
		wantImages(t, p, "again gone")
		wantError(t, p.Mount(ctx, "gone", t.TempDir(), nil), fs.ErrNotExist)
		require.NoError(t, p.Remove(ctx, "gone"))
		require.NoError(t, p.Create(ctx, "again", 1<<30, nil))

		broken := t.TempDir()
		require.NoError(t, os.WriteFile(broken+"/mkfs.ext4", []byte("#!/bin/sh\necho out of luck\nexit 1\n"), 0o700))
		t.Setenv("PATH", broken)
		if err := p.Create(ctx, "failed", 1<<30, nil); err == nil || !strings.Contains(err.Error(), "out of luck") {
			t.Errorf("got error %v, want what mkfs printed", err)
		}
		wantImages(t, p, "again")
		wantLoops(t, p.config.Dir, 0)
	})
}

func TestImagesAreMadeAtOnce(t *testing.T) {
	ctx, p := t.Context(), open(t, embeddedIn(t.TempDir()))
	var workers sync.WaitGroup
	for i := range 8 {
		id, at := fmt.Sprint(i), t.TempDir()
		workers.Go(func() {
			err := errors.Join(p.Create(ctx, id, 1<<30, nil), p.Mount(ctx, id, at, nil), p.Clone(ctx, id, id+"f", at),
				p.Unmount(ctx, id, at), p.Remove(ctx, id), p.Remove(ctx, id+"f"))
			if err != nil {
				t.Error(err)
			}
		})
	}
	workers.Wait()
	wantImages(t, p, "")
	wantLoops(t, p.config.Dir, 0)
}
