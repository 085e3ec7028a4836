package volume

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestBeyond(t *testing.T) {
	own := merge([]extent{{40, 50}, {0, 10}, {5, 20}})
	for want, others := range map[int64]Extents{30: {{20, 40}}, 0: {{0, 60}}, 20: {{15, 45}}, 26: {{1, 2}, {3, 4}, {19, 21}, {49, 99}}} {
		require.Equal(t, want, own.Beyond(others), "beyond %v", others)
	}
}

func TestExtentsTellWhatACloneHolds(t *testing.T) {
	eachPool(t, func(t *testing.T, p *Pool) {
		ctx := t.Context()
		require.NoError(t, p.Create(ctx, "a", 256<<20, nil))
		at := mounted(t, p, "a", nil)
		fill(t, at, "kept", 20)
		fill(t, at, "rewritten", 40)
		require.NoError(t, p.Clone(ctx, "a", "b", at))
		held := func() int64 {
			live, err := p.Extents("a")
			require.NoError(t, err)
			clone, err := p.Extents("b")
			require.NoError(t, err)
			return clone.Beyond(live)
		}
		require.Less(t, held(), int64(2<<20))
		file, err := os.OpenFile(filepath.Join(at, "rewritten"), os.O_WRONLY|os.O_SYNC, 0)
		require.NoError(t, err)
		_, err = file.Write(make([]byte, 40<<20))
		require.NoError(t, err)
		require.NoError(t, file.Close())
		require.InDelta(t, 40<<20, held(), 3<<20)

		require.NoError(t, p.Settle(ctx))
		before, _, err := p.Room()
		require.NoError(t, err)
		require.NoError(t, p.Remove(ctx, "b"))
		require.NoError(t, p.Settle(ctx))
		if after, _, _ := p.Room(); !p.embedded() { // That one's room follows the host's disk.
			require.Greater(t, after-before, int64(20<<20))
		}
	})
}

func TestPoolGivesSpaceBack(t *testing.T) {
	ctx, config := t.Context(), embeddedIn(filesystem(t, 2<<30, "ext4"))
	config.Headroom = 256 << 20
	p := open(t, config)
	require.NoError(t, p.Create(ctx, "big", 1<<30, nil))
	big := mounted(t, p, "big", nil)
	for _, name := range []string{"a", "b", "c", "d", "e", "f"} {
		fill(t, big, name, 100)
		require.NoError(t, p.EnsureHeadroom(ctx))
	}
	// This lies at the file's end, and is mounted and shared while it is moved.
	require.NoError(t, p.Create(ctx, "small", 128<<20, nil))
	small := mounted(t, p, "small", nil)
	fill(t, small, "data", 20)
	data, err := os.ReadFile(filepath.Join(small, "data"))
	require.NoError(t, err)
	require.NoError(t, p.Clone(ctx, "small", "clone", small))
	require.Zero(t, p.Surplus())
	grown := stat(t, config.BackingFile).Size

	require.NoError(t, p.Unmount(ctx, "big", big))
	require.NoError(t, p.Remove(ctx, "big"))
	require.NoError(t, p.Settle(ctx))
	// A block group does not count as free while btrfs is removing it.
	var surplus int64
	require.Eventually(t, func() bool { surplus = p.Surplus(); return surplus >= 448<<20 }, patience, 20*time.Millisecond)
	returned, err := p.Shrink(surplus)
	require.NoError(t, err)
	require.Equal(t, surplus, returned)
	require.NoError(t, p.EnsureHeadroom(ctx))
	require.InDelta(t, grown-returned, allocated(t, config.BackingFile), 1<<20)

	write(t, small, "later", "written")
	require.NoError(t, p.Unmount(ctx, "small", small))
	require.NoError(t, p.Close())
	p = open(t, config)
	wantFile(t, mounted(t, p, "clone", nil), "data", string(data))
	wantFile(t, mounted(t, p, "small", nil), "later", "written")
}

func TestSpareBlocks(t *testing.T) {
	const mib = 1 << 20 / blockSize
	for _, test := range []struct{ total, free, want uint64 }{{10240, 9000, 64}, {128, 100, 8}, {10240, 64, 56}, {128, 8, 4}, {128, 0, 0}} {
		require.Equal(t, test.want*mib, spareBlocks(test.total*mib, test.free*mib), "%+v", test)
	}
}
