package tree

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path"
	"sync"

	"golang.org/x/sys/unix"
)

// Folder is an open folder, for a walk that looks only at some of the entries.
type Folder struct {
	// Path is "" at the top of the tree.
	Path  string
	file  *os.File
	depth int
}

// Listed is an entry as its folder records it.
type Listed struct {
	Name string
	// Inode is the number's lower half, which on ext4 is all of it.
	Inode uint32
	// Type is unix.DT_REG, unix.DT_DIR and so on, or unix.DT_UNKNOWN.
	Type uint8
}

// Top opens the tree's own folder.
func (t Tree) Top() (Folder, error) {
	file, err := t.openFolder(".")
	return Folder{file: file}, err
}

// FolderOf takes an open folder for the top of a walk.
func FolderOf(file *os.File) Folder { return Folder{file: file} }

// Close releases the folder.
func (f Folder) Close() { f.file.Close() }

// Look describes an entry, and follows no symlink.
func (f Folder) Look(name string) (Entry, error) {
	entry := Entry{Path: path.Join(f.Path, name), folder: int(f.file.Fd()), name: name}
	return entry, entry.look()
}

// Enter opens a folder in this one. It wraps ErrTooLarge where a walk must not go deeper.
func (f Folder) Enter(name string) (Folder, error) {
	below := Folder{Path: path.Join(f.Path, name), depth: f.depth + 1}
	if below.depth > maxDepth || len(below.Path) > maxPath {
		return below, ErrTooLarge
	}
	fd, err := unix.Openat(int(f.file.Fd()), name, unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_NOATIME|unix.O_CLOEXEC, 0)
	if err != nil {
		return below, fmt.Errorf("open %.300q: %w", below.Path, err)
	}
	below.file = os.NewFile(uintptr(fd), name)
	return below, nil
}

var listBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// List returns the entries with their inode numbers, which os.ReadDir drops. It wraps ErrTooLarge.
func (f Folder) List() (entries []Listed, _ error) {
	const lengthAt, typeAt, nameAt = 16, 18, 19 // In a linux_dirent64.
	buffer := listBuffers.Get().(*[32 << 10]byte)
	defer listBuffers.Put(buffer)
	for listed := 0; listed <= maxListed; {
		n, err := unix.Getdents(int(f.file.Fd()), buffer[:])
		if err != nil {
			return nil, fmt.Errorf("list %.300q: %w", f.Path, err)
		}
		if n == 0 {
			return entries, nil
		}
		for rest := buffer[:n]; len(rest) > 0; rest = rest[binary.NativeEndian.Uint16(rest[lengthAt:]):] {
			if name, _, _ := bytes.Cut(rest[nameAt:], []byte{0}); string(name) != "." && string(name) != ".." {
				entries = append(entries, Listed{string(name), uint32(binary.NativeEndian.Uint64(rest)), rest[typeAt]})
			}
		}
		listed += n
	}
	return nil, ErrTooLarge
}
