package dataroot

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	// VolumesDir has a folder for each local volume.
	VolumesDir = "volumes"
	maxVolumes = 100_000
)

// VolumePath returns where a data-root has the files of a local volume.
func VolumePath(name string) string { return path.Join(VolumesDir, name, "_data") }

// OpenVolume opens the files of a local volume.
func (d *DataRoot) OpenVolume(name string) (*os.Root, error) {
	return d.root.OpenRoot(VolumePath(name) + "/.") // Without the dot, a FIFO would block.
}

// VolumesWithData returns the sorted names of the local volumes that are not empty.
func (d *DataRoot) VolumesWithData() ([]string, error) {
	names, err := d.firstNames(VolumesDir, maxVolumes)
	if len(names) == maxVolumes {
		return nil, errors.New("the repo has too many volumes to list")
	}
	slices.Sort(names)
	return slices.DeleteFunc(names, func(name string) bool {
		files, err := d.firstNames(VolumePath(name), 1)
		return err == nil && len(files) == 0
	}), err
}

// firstNames lists up to limit entries of a folder. What is missing or no folder has none.
func (d *DataRoot) firstNames(folder string, limit int) ([]string, error) {
	dir, err := d.root.OpenFile(folder, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err == nil {
		defer dir.Close()
		var names []string
		if names, err = dir.Readdirnames(limit); err == nil {
			return names, nil
		}
	}
	if errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
		return nil, nil
	}
	return nil, err
}
