package volume

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"bulkhead/internal/durable"
)

const (
	markerName    = "bulkhead-pool.json"
	layoutVersion = 1
)

// Pool is a folder of images.
type Pool struct {
	config  PoolConfig
	kind    Kind
	folders folders
	id      string // keeps two pools' mappings apart
	backing backingFile
	quotas  quotas
	growing sync.Mutex
	// resizing is held while the backing file changes its size, and is taken after growing.
	resizing sync.Mutex
	setAside int64 // free space to keep for forks that no quota bounds
	removed  atomic.Bool
	wasFull  bool // since HasRecovered last said so
}

// folders is how one filesystem makes, clones and removes the folder around an image, and maps the image.
type folders interface {
	create(dir string) error
	clone(from, to string) error
	remove(dir string) error
	// extents visits the ranges of the disk that an open image occupies.
	extents(image int, visit func(start, length uint64)) error
}

type marker struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
}

// OpenPool makes, mounts or adopts a pool. It wraps ErrCannotClone for a folder that is neither on
// btrfs nor on XFS with reflinks.
func OpenPool(ctx context.Context, config PoolConfig) (*Pool, error) {
	p := &Pool{config: config, backing: backingFile{config.BackingFile, config.Dir}}
	open := p.load
	if p.embedded() {
		open = func() error { return p.openEmbedded(ctx) }
	}
	err := open()
	if err == nil {
		err = p.openQuotas()
	}
	if err != nil {
		return nil, fmt.Errorf("open pool %s: %w", config.Dir, err)
	}
	p.wasFull = p.isFull()
	return p, nil
}

func (p *Pool) embedded() bool { return p.backing.path != "" }

func (p *Pool) imagesDir() string { return filepath.Join(p.config.Dir, "images") }

// load reads the pool's folder, and lays it out if it is new.
func (p *Pool) load() error {
	var st unix.Statfs_t
	if err := unix.Statfs(p.config.Dir, &st); err != nil {
		return err
	}
	switch st.Type {
	case unix.BTRFS_SUPER_MAGIC:
		p.kind, p.folders = Btrfs, subvolumes{}
	case unix.XFS_SUPER_MAGIC:
		p.kind, p.folders = XFS, reflinks{}
		if err := requireReflinks(p.config.Dir); err != nil {
			return err
		}
	default:
		return fmt.Errorf("%w: it is neither btrfs nor XFS", ErrCannotClone)
	}
	path := filepath.Join(p.config.Dir, markerName)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return p.layOut(path)
	}
	if err != nil {
		return err
	}
	var m marker
	if err := json.Unmarshal(data, &m); err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	if m.Version != layoutVersion {
		return fmt.Errorf("its layout has version %d, and this program reads version %d", m.Version, layoutVersion)
	}
	p.id = m.ID
	return nil
}

func (p *Pool) layOut(markerPath string) error {
	// Whatever is in the images folder gets listed, and may get removed, so it has to start out ours.
	if entries, _ := os.ReadDir(p.imagesDir()); len(entries) > 0 {
		return fmt.Errorf("%s is not empty, and there is no %s beside it", p.imagesDir(), markerName)
	}
	if err := os.MkdirAll(p.imagesDir(), 0o700); err != nil {
		return err
	}
	p.id = rand.Text()[:8]
	data, err := json.Marshal(marker{Version: layoutVersion, ID: p.id})
	if err != nil {
		return err
	}
	return durable.WriteFile(markerPath, data, 0o600)
}

// Close unmounts an embedded pool and waits until its loop device is gone. Its images must be unmounted.
func (p *Pool) Close() error {
	if !p.embedded() {
		return nil
	}
	p.growing.Lock()
	defer p.growing.Unlock()
	p.lockResizing(true)
	defer p.resizing.Unlock()
	if err := p.backing.unmount(context.Background()); err != nil {
		return fmt.Errorf("close pool %s: %w", p.config.Dir, err)
	}
	return nil
}

// Usage returns the pool's present size, which for an embedded pool is less than it can grow to.
func (p *Pool) Usage() (Usage, error) {
	// The images folder is missing once the pool is unmounted, where Dir would give the host's figures.
	total, free, err := diskSpace(p.imagesDir())
	if err == nil && p.kind == Btrfs {
		var taken int64
		taken, err = btrfsUncommitted(p.imagesDir())
		free = max(0, free-taken)
	}
	return Usage{Total: total, Free: free, Kind: p.kind}, err
}
