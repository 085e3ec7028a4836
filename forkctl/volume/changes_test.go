package volume

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestChangesAgreeWithAFullWalk(t *testing.T) {
	eachPool(t, func(t *testing.T, p *Pool) { checkChanges(t, p, nil) })
}

func TestLUKSChangesAgreeWithAFullWalk(t *testing.T) {
	if err := CanEncrypt(); err != nil {
		t.Skip(err)
	}
	checkChanges(t, open(t, embeddedIn(t.TempDir())), []byte("a key"))
}

// checkChanges deletes each clone, after which btrfs shares no extent and could overwrite any in place.
func checkChanges(t *testing.T, p *Pool, key []byte) {
	const folders, filesInEach = 20, 100
	ctx, random := t.Context(), rand.New(rand.NewPCG(1, 2))
	require.NoError(t, p.Create(ctx, "live", 512<<20, key))
	live := mounted(t, p, "live", key)
	name := func(i int) string { return filepath.Join(live, fmt.Sprint(i%folders), fmt.Sprint(i)) }
	for i := range folders * filesInEach {
		require.NoError(t, os.MkdirAll(filepath.Dir(name(i)), 0o700))
		require.NoError(t, os.WriteFile(name(i), []byte("text"), 0o600))
	}
	require.NoError(t, p.SettleJournal("live", live)) // Or each clone would write every inode again.
	edits := []func(string) error{
		func(file string) error { return os.WriteFile(file, []byte("more text"), 0o600) },
		func(file string) error { return os.Link(file, fmt.Sprint(file, "-", random.Int())) },
		func(file string) error { return os.WriteFile(fmt.Sprint(file, "-", random.Int()), nil, 0o600) },
		overwriteUnseen,
	}
	var mark Mark
	var before map[uint32]unix.Timespec
	for round := range 8 {
		for _, edit := range edits {
			require.NoError(t, edit(name(random.IntN(folders*filesInEach))))
		}
		if round%4 == 3 {
			crash(t, live)
			require.NoError(t, p.Unmount(ctx, "live", live))
			require.NoError(t, p.Mount(ctx, "live", live, key))
		}
		id, at := "live", live
		if round%3 != 2 {
			id, at = "clone", t.TempDir()
			require.NoError(t, p.Clone(ctx, "live", id, live))
			require.NoError(t, p.Mount(ctx, id, at, key))
		}
		changes, err := p.ChangesSince(id, at, mark)
		require.NoError(t, err)
		now := changeTimes(t, at)
		if mark = changes.Now; id == "clone" {
			mark = changes.Origin
			require.NoError(t, p.Unmount(context.Background(), id, at))
			require.NoError(t, p.Remove(ctx, id))
			if _, isBtrfs := p.folders.(subvolumes); isBtrfs {
				require.NoError(t, whileBusy(ctx, func() error { return errors.Join(btrfsCommit(p.imagesDir()), btrfsCleaned(p.imagesDir())) }))
			}
		}
		if _, isBtrfs := p.folders.(subvolumes); !isBtrfs || round == 0 {
			require.Nil(t, changes.Inodes)
		} else {
			var changed, listed int
			for inode, time := range now {
				if before[inode] != time {
					require.True(t, changes.Inodes.Has(inode), "round %d missed inode %d", round, inode)
					changed++
				}
				if changes.Inodes.Has(inode) {
					listed++
				}
			}
			require.GreaterOrEqual(t, changed, len(edits))
			require.Less(t, listed, len(now)/4, "round %d", round)
		}
		before = now
	}

	require.NoError(t, p.Create(ctx, "other", MinImageSize, key))
	changes, err := p.ChangesSince("other", mounted(t, p, "other", key), mark)
	require.NoError(t, err)
	require.Nil(t, changes.Inodes, "the mark of another image says nothing")
}

// crash stops a filesystem as a power cut would, with its latest changes in the journal only.
func crash(t *testing.T, at string) {
	t.Helper()
	const ext4Shutdown, afterLogFlush = 0x8004587d, 1
	require.NoError(t, withFile(at, func(dir int) error { return unix.IoctlSetPointerInt(dir, ext4Shutdown, afterLogFlush) }))
	require.ErrorIs(t, os.WriteFile(filepath.Join(at, "late"), nil, 0o600), unix.EIO)
}

// overwriteUnseen writes through a mapping, keeps the size, and forges the times.
func overwriteUnseen(name string) error {
	file, err := os.OpenFile(name, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	mapped, err := unix.Mmap(int(file.Fd()), 0, 1, unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return err
	}
	mapped[0]++
	if err := unix.Munmap(mapped); err != nil {
		return err
	}
	return os.Chtimes(name, time.Time{}, info.ModTime())
}

func changeTimes(t *testing.T, dir string) map[uint32]unix.Timespec {
	t.Helper()
	times := map[uint32]unix.Timespec{}
	require.NoError(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		st := stat(t, path)
		times[uint32(st.Ino)] = st.Ctim
		return err
	}))
	return times
}
