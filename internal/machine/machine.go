// Package machine reaches Bulkhead on other hosts through the system's ssh, so
// that the user's configuration, agent, jump hosts and host-key checks apply.
//
// The remote command is always one of a few constants. Whatever the user typed
// travels inside the control protocol, and never meets a remote shell.
package machine

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/atomicwriter"

	"bulkhead/internal/fault"
	"bulkhead/internal/lazy"
	"bulkhead/internal/text"
)

const fileVersion = 1

var (
	namePattern        = lazy.Regexp(`^[a-z0-9][a-z0-9._-]{0,62}$`)
	destinationPattern = lazy.Regexp(`^\w[\w.@:/%\[\]-]*$`)
)

// Machine is one host.
type Machine struct {
	Name string `json:"name"`
	// Destination is as ssh takes it: a host, user@host or ssh://user@host:port.
	Destination string `json:"destination"`
	// Identity, if set, is the first key to offer. Only those that the user's ssh_config names for the host follow it.
	Identity string `json:"identity,omitempty"`
	Sudo     bool   `json:"sudo,omitempty"`
}

type file struct {
	Version  int       `json:"version"`
	Machines []Machine `json:"machines"`
}

func filePath() (string, error) {
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "bulkhead", "machines.json"), err
}

// List returns the user's machines, by name.
func List() ([]Machine, error) {
	path, err := filePath()
	if err != nil {
		return nil, err
	}
	stored := file{Machines: []Machine{}}
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return stored.Machines, nil
	}
	if err == nil {
		content = text.Decode(content)
		err = json.Unmarshal(content, &stored)
	}
	if err == nil && stored.Version != fileVersion {
		err = fmt.Errorf("it has version %d, and this Bulkhead reads version %d", stored.Version, fileVersion)
	}
	if err == nil { // A mistyped "identity" would offer every key.
		strict := json.NewDecoder(bytes.NewReader(content))
		strict.DisallowUnknownFields()
		err = strict.Decode(new(file))
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return stored.Machines, nil
}

// Find returns the machine of that name.
func Find(name string) (Machine, error) {
	machines, err := List()
	if err != nil {
		return Machine{}, err
	}
	if i := slices.IndexFunc(machines, func(m Machine) bool { return m.Name == name }); i >= 0 {
		return machines[i], nil
	}
	return Machine{}, fault.Errorf(fault.NotFound, "there is no machine %q", name).Try("See which there are", "bulkhead", "machine", "list")
}

// Add stores a machine.
func Add(m Machine) error {
	if !namePattern.MatchString(m.Name) {
		return fault.Errorf(fault.Usage, "%q is not a valid name", m.Name).Try("Use lower-case letters, digits, dots, dashes and underscores")
	}
	if !destinationPattern.MatchString(m.Destination) {
		return fault.Errorf(fault.Usage, "%q is not a destination", m.Destination).Try("Write it as for ssh: HOST, USER@HOST or ssh://USER@HOST:PORT")
	}
	machines, err := List()
	if err != nil {
		return err
	}
	if slices.ContainsFunc(machines, func(other Machine) bool { return other.Name == m.Name }) {
		return fault.Errorf(fault.Exists, "the machine %q exists already", m.Name).Try("Remove it first", "bulkhead", "machine", "remove", m.Name)
	}
	return save(append(machines, m))
}

// Remove forgets the machine, and ends its shared connection. Nothing changes on it.
func (m Machine) Remove() error {
	machines, err := List()
	if err != nil {
		return err
	}
	m.disconnect()
	return save(slices.DeleteFunc(machines, func(other Machine) bool { return other.Name == m.Name }))
}

func save(machines []Machine) error {
	slices.SortFunc(machines, func(a, b Machine) int { return strings.Compare(a.Name, b.Name) })
	path, pathErr := filePath()
	content, err := json.MarshalIndent(file{fileVersion, machines}, "", "  ")
	if err := errors.Join(pathErr, err); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return atomicwriter.WriteFile(path, append(content, '\n'), 0o600)
}
