// Package store keeps the programs that agents run, one read-only copy for all of a user's sandboxes.
//
// A copy's name is its owner's word for its contents, so owners share nothing: a false name misleads only the one who gave it.
package store

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"bulkhead/internal/agent"
)

const (
	maxBytes   = 2 << 30
	maxEntries = 200_000
	// blockSize is what an entry takes at least.
	blockSize = 4096
	// maxCopies is for each user.
	maxCopies = 8
	// diskReserve stays free for production.
	diskReserve = 2 << 30
	// A copy is kept for grace after it was asked for, so that its sandbox can start, and goes once it was not for maxAge.
	grace  = time.Minute
	maxAge = 30 * 24 * time.Hour
)

// The refusals.
var (
	ErrTooLarge = errors.New("the program and what it needs are more than 2 GiB or 200,000 files")
	ErrDiskFull = errors.New("a copy of the program would leave the host less than 2 GiB of disk")
	ErrTooMany  = fmt.Errorf("a user's agents can run from at most %d different installations at once", maxCopies)
)

// Store is a root-only folder with a folder for each user.
type Store struct {
	dir string
	// inUse reports whether a sandbox has the copy at a path.
	inUse func(path string) bool
	// adding has a mutex for each user, so that two first runs make one copy.
	adding sync.Map
}

// New touches nothing on disk.
func New(dir string, inUse func(path string) bool) *Store { return &Store{dir: dir, inUse: inUse} }

// Find returns the folder to show for a copy, or "". name must be a file name without a dot.
func (s *Store) Find(uid uint32, name string) string {
	dir := filepath.Join(s.dir, fmt.Sprint(uid), name)
	if os.Chtimes(dir, time.Time{}, time.Now()) != nil {
		return ""
	}
	return filepath.Join(dir, agent.ProgramsDir)
}

// Add makes a copy from what archive returns, which it calls only if there is none. After an error, nothing of it remains.
func (s *Store) Add(uid uint32, name string, archive func() io.Reader) error {
	if s.Find(uid, name) != "" {
		return nil
	}
	lock, _ := s.adding.LoadOrStore(uid, new(sync.Mutex))
	lock.(*sync.Mutex).Lock()
	defer lock.(*sync.Mutex).Unlock()
	if s.Find(uid, name) != "" {
		return nil
	}
	dir := filepath.Join(s.dir, fmt.Sprint(uid))
	unfinished := filepath.Join(dir, name+".new")
	if err := errors.Join(s.makeRoom(dir), os.MkdirAll(unfinished, 0o700)); err != nil {
		return errors.Join(err, os.RemoveAll(unfinished))
	}
	defer os.RemoveAll(unfinished)
	if err := unpack(unfinished, archive()); err != nil {
		return err
	}
	return os.Rename(unfinished, filepath.Join(dir, name))
}

// makeRoom removes what a crash left, what is old, and if need be the copy that was used longest ago.
func (s *Store) makeRoom(dir string) error {
	entries, _ := os.ReadDir(dir) // A new user has none.
	var copies []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			copies = append(copies, info)
		}
	}
	slices.SortFunc(copies, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	left := len(copies)
	for _, info := range copies {
		name, idle := filepath.Join(dir, info.Name()), time.Since(info.ModTime())
		isSpare := (idle > maxAge || left >= maxCopies && idle > grace) && !s.inUse(filepath.Join(name, agent.ProgramsDir))
		if isSpare || strings.Contains(info.Name(), ".") {
			// Renamed first, so that a crash leaves no part of a copy under its name.
			if err := errors.Join(os.Rename(name, name+".old"), os.RemoveAll(name+".old")); err != nil {
				return err
			}
			left--
		}
	}
	if left >= maxCopies {
		return ErrTooMany
	}
	return nil
}

func unpack(dir string, stream io.Reader) error {
	top, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer top.Close()
	// The archive has a root of its own below dir, so that it cannot make the folder that is mounted a symlink.
	if err := os.Mkdir(filepath.Join(dir, agent.ProgramsDir), 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(filepath.Join(dir, agent.ProgramsDir))
	if err != nil {
		return err
	}
	defer root.Close()
	archive := tar.NewReader(stream)
	for size, count := int64(0), 0; ; count++ {
		header, err := archive.Next()
		if err != nil {
			return fmt.Errorf("receive the program: %w", err)
		}
		if header.Name == agent.LastEntry {
			return unix.Syncfs(int(top.Fd()))
		}
		name, isInside := strings.CutPrefix(header.Name, agent.ProgramsDir+"/")
		if !isInside {
			return fmt.Errorf("receive the program: unexpected entry %.100q", header.Name)
		}
		cost := min(header.Size, maxBytes) + blockSize*int64(newFolders(root, name)+1)
		if size += cost; size > maxBytes || count >= maxEntries {
			return ErrTooLarge
		}
		var disk unix.Statfs_t
		if err := unix.Fstatfs(int(top.Fd()), &disk); err != nil || int64(disk.Bavail)*disk.Bsize < diskReserve+cost {
			return ErrDiskFull
		}
		if err := create(root, name, header, archive); err != nil {
			return fmt.Errorf("copy the program: %w", err)
		}
	}
}

func newFolders(root *os.Root, name string) int {
	if _, err := root.Stat(path.Dir(name)); err == nil {
		return 0
	}
	return strings.Count(name, "/")
}

// create keeps nothing of the owner or the mode but whether a file can be run.
func create(root *os.Root, name string, header *tar.Header, content io.Reader) error {
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeDir:
		return root.MkdirAll(name, 0o755)
	case tar.TypeSymlink:
		return root.Symlink(header.Linkname, name)
	case tar.TypeReg:
		mode := fs.FileMode(0o644)
		if header.Mode&0o111 != 0 {
			mode = 0o755
		}
		file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return errors.Join(err, file.Close(), root.Chtimes(name, time.Time{}, header.ModTime)) // Python compares it with its caches'.
	default:
		return fmt.Errorf("%.100q is not a file, a folder or a symlink", name)
	}
}
