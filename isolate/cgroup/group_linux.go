package cgroup

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// leafName is where a v2 cgroup's processes go once it has children.
const leafName = "main"

// Dir is a cgroup's folder in one hierarchy.
type Dir struct {
	Hierarchy
	Path string `json:"path"`
}

// Group is one cgroup, across all hierarchies.
type Group []Dir

// Branch returns this process's cgroup, made ready to have children. On v2 a
// cgroup hands controllers down only while it holds no process, so its
// processes move to a leaf beneath it, where a later call finds them again.
func Branch() (Group, error) {
	own, err := Own()
	if err != nil {
		return nil, err
	}
	return branch(own)
}

func branch(own Group) (_ Group, err error) {
	i := slices.IndexFunc(own, Dir.unified)
	if i < 0 {
		return own, nil
	}
	if filepath.Base(own[i].Path) == leafName {
		own[i].Path = filepath.Dir(own[i].Path)
	}
	const attempts = 20 // Processes may fork while we move them.
	for range attempts {
		if err = own[i].enableControllers(); !errors.Is(err, unix.EBUSY) {
			break
		}
		if err := own[i].moveProcessesToLeaf(); err != nil {
			return nil, err
		}
	}
	return own, err
}

func (d Dir) moveProcessesToLeaf() error {
	leaf := Dir{d.Hierarchy, filepath.Join(d.Path, leafName)}
	if err := os.MkdirAll(leaf.Path, 0o755); err != nil {
		return err
	}
	pids, err := d.read("cgroup.procs")
	if err != nil {
		return err
	}
	for pid := range strings.FieldsSeq(pids) {
		if err := leaf.write("cgroup.procs", pid); err != nil && !errors.Is(err, unix.ESRCH) {
			return err
		}
	}
	return nil
}

// enableControllers enables all of d's controllers for its children.
func (d Dir) enableControllers() error {
	available, err := d.read("cgroup.controllers")
	if err != nil || available == "" {
		return err
	}
	return d.write("cgroup.subtree_control", "+"+strings.Join(strings.Fields(available), " +"))
}

// Child names a cgroup beneath g without making it.
func (g Group) Child(name string) Group {
	child := slices.Clone(g)
	for i := range child {
		child[i].Path = filepath.Join(child[i].Path, name)
	}
	return child
}

// Hierarchies lists the trees that g spans.
func (g Group) Hierarchies() []Hierarchy {
	hierarchies := make([]Hierarchy, len(g))
	for i, d := range g {
		hierarchies[i] = d.Hierarchy
	}
	return hierarchies
}

// Create makes g, whose parent must exist and, on v2, hold no process.
func (g Group) Create() error {
	for _, d := range g {
		if err := os.Mkdir(d.Path, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		if err := d.inherit(); err != nil {
			return err
		}
	}
	return nil
}

func (d Dir) inherit() error {
	parent := Dir{d.Hierarchy, filepath.Dir(d.Path)}
	if d.unified() {
		return parent.enableControllers()
	}
	if !slices.Contains(strings.Split(d.Controllers, ","), "cpuset") {
		return nil
	}
	// A new v1 cpuset is empty, and takes no process until it is filled.
	for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
		value, err := parent.read(file)
		if err != nil {
			return err
		}
		if err := d.write(file, value); err != nil {
			return err
		}
	}
	return nil
}

// Add moves a process into g; pid 0 is the caller.
func (g Group) Add(pid int) error {
	for _, d := range g {
		if err := d.write("cgroup.procs", strconv.Itoa(pid)); err != nil {
			return err
		}
	}
	return nil
}

// Delegate lets the user and group id make cgroups beneath g. The files that
// limit g itself stay with root.
func (g Group) Delegate(id int) error {
	for _, d := range g {
		files := []string{".", "cgroup.procs", "tasks"}
		if d.Controllers == "" {
			files = []string{".", "cgroup.procs", "cgroup.threads", "cgroup.subtree_control"}
		}
		for _, file := range files {
			if err := os.Chown(filepath.Join(d.Path, file), id, id); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d Dir) read(file string) (string, error) {
	content, err := os.ReadFile(filepath.Join(d.Path, file))
	return strings.TrimSpace(string(content)), err
}

func (d Dir) write(file, value string) error {
	return os.WriteFile(filepath.Join(d.Path, file), []byte(value), 0)
}
