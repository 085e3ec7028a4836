// Package dataroot reads and edits the containers in a Docker data-root without
// a dockerd. A cell wrote those files, so nothing about them is trusted.
package dataroot

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"bulkhead/internal/lazy"
)

// ContainersDir has a folder for each container, with its settings and logs.
const ContainersDir = "containers"

const (
	configFile     = "config.v2.json"
	hostConfigFile = "hostconfig.json"
	maxFileSize    = 8 << 20
	// maxTotalSize and maxContainers bound the daemon's memory; a usual file has 5 KiB.
	maxTotalSize  = 64 << 20
	maxContainers = 10_000
)

var containerID = lazy.Regexp(`^[0-9a-f]{64}$`)

type binding struct {
	HostIP   string `json:"HostIp"`
	HostPort string
}

// config is the part of configFile that matters here.
type config struct {
	ID    string `json:"-"`
	State struct {
		Running, Paused, Restarting bool
		StartedAt                   time.Time
		Health                      struct{ Status string }
	}
	Name                 string
	Args                 []string
	Config               struct{ Env []string }
	HasBeenStartedBefore bool
	NetworkSettings      struct{ Ports map[string][]binding }
}

// DataRoot is an open data-root.
type DataRoot struct {
	root *os.Root
}

// Open opens the data-root at dir.
func Open(dir string) (*DataRoot, error) {
	root, err := os.OpenRoot(dir)
	return &DataRoot{root}, err
}

// In opens the data-root at dir within an open folder.
func In(parent *os.Root, dir string) (*DataRoot, error) {
	root, err := parent.OpenRoot(dir)
	return &DataRoot{root}, err
}

// Close releases the folder.
func (d *DataRoot) Close() error { return d.root.Close() }

// Container is a container as it was while it ran.
type Container struct {
	ID                string
	Paused, Unhealthy bool
}

// Running lists the containers that run, or ran when dockerd last wrote, in
// the order that they started.
func (d *DataRoot) Running() ([]Container, error) {
	configs, err := d.configs()
	slices.SortFunc(configs, func(a, b config) int { return a.State.StartedAt.Compare(b.State.StartedAt) })
	var running []Container
	for _, c := range configs {
		if c.State.Running {
			unhealthy := c.State.Restarting || c.State.Health.Status == "unhealthy"
			running = append(running, Container{ID: c.ID, Paused: c.State.Paused, Unhealthy: unhealthy})
		}
	}
	return running, err
}

// HoldRestarts keeps the next dockerd from starting containers by their restart policy. It would start them in no
// particular order, including those that were stopped. A container's policy applies again once it has been started.
func (d *DataRoot) HoldRestarts() error {
	return d.each(func(c config) error {
		if !c.HasBeenStartedBefore {
			return nil
		}
		return d.edit(c.ID, configFile, members{"HasBeenStartedBefore": json.RawMessage("false")})
	})
}

// PinRunning makes the running containers survive dockerd's next start unchanged: it keeps those that were run with
// --rm, and fixes the ports that Docker chose.
func (d *DataRoot) PinRunning() error {
	return d.each(func(c config) error {
		if !c.State.Running {
			return nil
		}
		changes := members{"AutoRemove": json.RawMessage("false")}
		bound := map[string][]binding{}
		for port, bindings := range c.NetworkSettings.Ports {
			on := func(ip string) bool {
				return slices.ContainsFunc(bindings, func(b binding) bool { return b.HostIP == ip })
			}
			twins := on("0.0.0.0") && on("::") // Docker makes both from one binding with no address.
			for _, b := range bindings {
				if twins && b.HostIP == "0.0.0.0" {
					b.HostIP = ""
				}
				if !twins || b.HostIP != "::" {
					bound[port] = append(bound[port], b)
				}
			}
		}
		if len(bound) > 0 {
			changes["PortBindings"], _ = json.Marshal(bound) // Strings always encode.
		}
		return d.edit(c.ID, hostConfigFile, changes)
	})
}

func (d *DataRoot) each(visit func(config) error) error {
	configs, err := d.configs()
	for _, c := range configs {
		err = errors.Join(err, visit(c))
	}
	return err
}

// containerIDs lists the containers' folders.
func (d *DataRoot) containerIDs() ([]string, error) {
	dir, err := d.root.OpenFile(ContainersDir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("list containers: %w", err)
	}
	defer dir.Close()
	names, err := dir.Readdirnames(maxContainers + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("list containers: %w", err)
	}
	if len(names) > maxContainers {
		return nil, fmt.Errorf("the repo has more than %d containers", maxContainers)
	}
	return slices.DeleteFunc(names, func(name string) bool { return !containerID.MatchString(name) }), nil
}

// configs leaves out containers that cannot be read, as dockerd does.
func (d *DataRoot) configs() ([]config, error) {
	ids, err := d.containerIDs()
	if err != nil {
		return nil, err
	}
	var configs []config
	var total int64
	for _, id := range ids {
		if info, err := d.root.Stat(path.Join(ContainersDir, id, configFile)); err == nil {
			total += min(info.Size(), maxFileSize)
		}
		if total > maxTotalSize {
			return nil, fmt.Errorf("the repo's container files take more than %d MiB", maxTotalSize>>20)
		}
		c := config{ID: id}
		if d.read(id, configFile, &c) == nil {
			configs = append(configs, c)
		}
	}
	return configs, nil
}

func (d *DataRoot) read(id, name string, into any) error {
	return d.readJSON(path.Join(ContainersDir, id, name), into)
}

func (d *DataRoot) readJSON(name string, into any) error {
	file, err := d.root.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", file.Name())
	}
	return json.NewDecoder(io.LimitReader(file, maxFileSize)).Decode(into)
}

// members are the top-level members of a file whose shape depends on Docker's version.
type members map[string]json.RawMessage

func (d *DataRoot) edit(id, name string, changes members) error {
	var content members
	if d.read(id, name, &content) != nil || content == nil {
		return nil // dockerd will not load this container either.
	}
	maps.Copy(content, changes)
	encoded, err := json.Marshal(content)
	if err != nil {
		return err
	}
	// ext4 writes a file's data before a rename that replaces another with it.
	final := path.Join(ContainersDir, id, name)
	draft := final + ".new"
	if err = d.root.RemoveAll(draft); err == nil {
		if err = d.root.WriteFile(draft, encoded, 0o600); err == nil {
			err = d.root.Rename(draft, final)
		}
	}
	if err != nil {
		return fmt.Errorf("edit container %.12s: %w", id, err)
	}
	return nil
}
