package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Thaw wakes every frozen cgroup at or beneath g: on v1 not even SIGKILL ends
// a frozen process.
func (g Group) Thaw() error {
	i := slices.IndexFunc(g, func(d Dir) bool { return d.Controllers == "freezer" })
	if i < 0 {
		return nil
	}
	return g[i].walk(func(parent *os.Root, name string) error {
		return parent.WriteFile(name+"/freezer.state", []byte("THAWED"), 0)
	})
}

// Remove deletes g and all its descendants, waiting briefly for processes that are exiting. It succeeds if g does not
// exist.
func (g Group) Remove() error {
	deadline := time.Now().Add(30 * time.Second)
	for _, top := range g {
		for {
			err := top.walk((*os.Root).Remove)
			if err == nil {
				break
			}
			if !errors.Is(err, unix.EBUSY) || time.Now().After(deadline) {
				return err
			}
			time.Sleep(10 * time.Millisecond)
		}
	}
	return nil
}

// walk visits d's descendants and then d, skipping those that vanish. It uses descriptors, because a cell can nest
// cgroups deeper than the longest allowed path.
func (d Dir) walk(visit func(parent *os.Root, name string) error) error {
	parent, err := os.OpenRoot(filepath.Dir(d.Path))
	if err == nil {
		defer parent.Close()
		err = walk(parent, filepath.Base(d.Path), visit)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cgroup %s: %w", d.Path, err)
	}
	return nil
}

func walk(parent *os.Root, name string, visit func(*os.Root, string) error) error {
	dir, err := parent.OpenRoot(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	entries, err := fs.ReadDir(dir.FS(), ".")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		if err := walk(dir, entry.Name(), visit); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return visit(parent, name)
}
