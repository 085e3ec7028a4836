package volume

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEmbeddedPoolKeepsItsImages(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	write(t, dir, "pool.img.new", "left by a crash")
	p := open(t, embeddedIn(dir))
	require.NoError(t, p.Create(ctx, "a", 1<<30, nil))
	at := mounted(t, p, "a", nil)
	write(t, at, "note", "kept")
	wantError(t, impatient(p.Close), ErrBusy)
	require.NoError(t, p.Unmount(ctx, "a", at))
	require.NoError(t, p.Close())
	wantLoops(t, dir, 0)
	if _, err := p.Usage(); err == nil {
		t.Error("a closed pool reports its usage")
	}

	wantFile(t, mounted(t, open(t, embeddedIn(dir)), "a", nil), "note", "kept")
}

func TestFoldersThatCannotCloneAreRefused(t *testing.T) {
	for _, dir := range []string{filesystem(t, 1<<30, "ext4"), filesystem(t, 1<<30, "xfs", "-m", "reflink=0")} {
		dir += "/pool"
		require.NoError(t, os.Mkdir(dir, 0o700))
		_, err := OpenPool(t.Context(), PoolConfig{Dir: dir})
		wantError(t, err, ErrCannotClone)
		require.NoError(t, os.Remove(dir)) // It is still empty.
	}
}

func TestUnknownContentsAreRefused(t *testing.T) {
	dir := t.TempDir()
	p := open(t, embeddedIn(dir))
	require.NoError(t, p.Create(t.Context(), "a", 1<<30, nil))
	wantRefusal := func(config PoolConfig, want string) {
		t.Helper()
		if _, err := OpenPool(t.Context(), config); err == nil || !strings.Contains(err.Error(), want) {
			t.Fatalf("got error %v, want %q", err, want)
		}
	}
	require.NoError(t, os.Remove(p.config.Dir+"/"+markerName))
	wantRefusal(PoolConfig{Dir: p.config.Dir}, "is not empty")
	write(t, p.config.Dir, markerName, `{"version":2}`)
	require.NoError(t, p.Close())
	wantRefusal(p.config, "version 2")
	wantLoops(t, dir, 0)

	precious := strings.Repeat("not a pool", 1<<16)
	write(t, dir, "pool.img", precious)
	wantRefusal(p.config, "mount btrfs")
	wantFile(t, dir, "pool.img", precious)
}

func TestPoolGrowsOnlineToItsLimit(t *testing.T) {
	ctx, config := t.Context(), embeddedIn(t.TempDir())
	config.MaxSize, config.Headroom = 1<<30, 256<<20
	p := open(t, config)
	require.NoError(t, p.Create(ctx, "a", 4<<30, nil))
	at := mounted(t, p, "a", nil)
	require.NoError(t, p.EnsureHeadroom(ctx))
	if got := stat(t, config.BackingFile).Size; got != MinPoolSize {
		t.Fatalf("the pool grew to %s before there was need", size(got))
	}
	var err error
	written := 0
	for ; err == nil && written < 1024; written += 64 {
		fill(t, at, strings.Repeat("x", 1+written/64), 64)
		err = p.EnsureHeadroom(ctx)
	}
	wantError(t, err, ErrPoolFull)
	if got := stat(t, config.BackingFile).Size; got != config.MaxSize || written < 640 {
		t.Errorf("the pool was full at %s, with %d MiB written", size(got), written)
	}
	if got := allocated(t, config.BackingFile); got < config.MaxSize {
		t.Errorf("only %s of the file is allocated", size(got))
	}

	require.NoError(t, p.Unmount(ctx, "a", at))
	require.NoError(t, p.Remove(ctx, "a"))
	eventually(t, "the pool has room again", func() bool { return p.EnsureHeadroom(ctx) == nil })
}

func TestPoolSparesTheHostDisk(t *testing.T) {
	for _, fsType := range []string{"ext4", "btrfs", "xfs"} {
		host := filesystem(t, 2<<30, fsType)
		p := open(t, embeddedIn(host))
		require.NoError(t, p.EnsureHeadroom(t.Context()))
		usage, err := p.Usage()
		require.NoError(t, err)
		if _, free, _ := diskSpace(host); usage.Total < 1<<30 || free < 200<<20 {
			t.Errorf("on %s the pool has %s, and the host %s left", fsType, size(usage.Total), size(free))
		}
		_, err = OpenPool(t.Context(), embeddedIn(host+"/second"))
		wantError(t, err, ErrPoolFull)
	}
}

func TestTrimmedPoolIsAllocatedAgain(t *testing.T) {
	config := embeddedIn(t.TempDir())
	config.MaxSize = MinPoolSize
	p := open(t, config)
	command(t, "fstrim", config.Dir)
	if allocated(t, config.BackingFile) >= MinPoolSize {
		t.Fatal("fstrim made no holes")
	}
	require.NoError(t, p.EnsureHeadroom(t.Context()))
	if got := allocated(t, config.BackingFile); got < MinPoolSize {
		t.Errorf("only %s of the file is allocated", size(got))
	}
}

func TestGrowthCutShortIsFinished(t *testing.T) {
	config := embeddedIn(t.TempDir())
	open(t, config)
	require.NoError(t, allocate(config.BackingFile, 0, 1<<30))
	if usage, err := open(t, config).Usage(); err != nil || usage.Total != 1<<30 || usage.Kind != Btrfs {
		t.Errorf("got %+v (%v), want 1 GiB of btrfs", usage, err)
	}
}

// A new file inherits these attributes, and btrfs does not exchange them for nodatacow in one step.
func TestPoolOpensInAFolderWithACompressionAttribute(t *testing.T) {
	disk := filesystem(t, 2<<30, "btrfs")
	for _, attribute := range []string{"+c", "+m"} {
		dir := disk + "/" + attribute
		require.NoError(t, os.Mkdir(dir, 0o700))
		command(t, "chattr", attribute, dir)
		file := open(t, embeddedIn(dir)).config.BackingFile
		if flags := strings.Fields(command(t, "lsattr", file))[0]; strings.Trim(flags, "-") != "C" {
			t.Errorf("under %s the pool's file has the attributes %s, want C alone", attribute, flags)
		}
	}
}
