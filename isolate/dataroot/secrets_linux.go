package dataroot

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"bulkhead/internal/fault"
)

// RuntimeRecords is containerd's database. Its freed pages keep the environment of containers that are long gone.
const RuntimeRecords = "containerd/daemon/io.containerd.metadata.v1.bolt"

// Process is what a container was told to run.
type Process struct {
	ID, Name  string
	Env, Args []string
}

// Processes lists every container's, whether or not it runs.
func (d *DataRoot) Processes() ([]Process, error) {
	configs, err := d.configs()
	var processes []Process
	for _, c := range configs {
		processes = append(processes, Process{c.ID, strings.TrimPrefix(c.Name, "/"), c.Config.Env, c.Args})
	}
	return processes, err
}

// CheckRecords fails if a container's record cannot be read, since the other methods pass over that container.
// It removes the folder of one that has no record, because it was being made or deleted. No dockerd may be running.
func (d *DataRoot) CheckRecords() error {
	ids, err := d.containerIDs()
	for _, id := range ids {
		var known struct{ State, Config *struct{} }
		problem := cmp.Or(d.read(id, configFile, &known), d.read(id, configFile, &config{}))
		if errors.Is(problem, fs.ErrNotExist) {
			err = errors.Join(err, d.root.RemoveAll(path.Join(ContainersDir, id)))
			continue
		}
		if problem == nil && (known.State == nil || known.Config == nil) {
			problem = errors.New("its format is unknown")
		}
		if err := d.read(id, hostConfigFile, &members{}); !errors.Is(err, fs.ErrNotExist) {
			problem = cmp.Or(problem, err)
		}
		if problem != nil {
			return fault.Errorf(fault.Failed, "the record of container %.12s cannot be read, so a fork would keep its credentials: %.200q", id, problem.Error()).
				Try("If `docker ps -a` does not list it, remove the folder docker/containers/" + id + " from the parent's image, under mounts/ in Bulkhead's state folder")
		}
	}
	return err
}

// DropRuntimeRecords removes RuntimeRecords, which a new dockerd has no use for. None may be running.
func (d *DataRoot) DropRuntimeRecords() error { return d.root.RemoveAll(RuntimeRecords) }

// DropOutput removes what containers and their healthchecks have printed. No dockerd may be running.
func (d *DataRoot) DropOutput() error {
	return d.each(func(c config) error { return errors.Join(d.dropLogs(c.ID), d.dropHealthOutput(c.ID)) })
}

func (d *DataRoot) dropLogs(id string) error {
	dir, err := d.root.OpenFile(path.Join(ContainersDir, id), os.O_RDONLY|unix.O_DIRECTORY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	for _, name := range names {
		// The drivers json-file and local, the cache of remote ones, and a config that dockerd was writing.
		if strings.Contains(name, ".log") || name == "local-logs" || strings.HasPrefix(name, ".tmp-") {
			err = errors.Join(err, d.root.RemoveAll(path.Join(ContainersDir, id, name)))
		}
	}
	return err
}

func (d *DataRoot) dropHealthOutput(id string) error {
	var content struct{ State members }
	var health members
	if d.read(id, configFile, &content) != nil || json.Unmarshal(content.State["Health"], &health) != nil || health == nil {
		return nil //nolint:nilerr // It has no healthcheck.
	}
	delete(health, "Log")
	content.State["Health"], _ = json.Marshal(health) // What was decoded encodes.
	state, _ := json.Marshal(content.State)
	return d.edit(id, configFile, members{"State": state})
}
