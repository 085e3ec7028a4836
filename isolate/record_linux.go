package isolate

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/moby/sys/atomicwriter"
	"golang.org/x/sys/unix"

	"bulkhead/internal/crashpoint"
	"bulkhead/isolate/cgroup"
)

const (
	recordVersion = 1
	recordFile    = "cell.json"
	cellCgroup    = "cell"
	sandboxCgroup = "sandbox"
)

// ErrNoCell means that a cell is not running.
var ErrNoCell = errors.New("the cell is not running")

func cgroupName(id string) string { return "bulkhead-" + id }

// record is the stored state from which a later daemon finds a running cell.
type record struct {
	Version int          `json:"version"`
	Cgroup  cgroup.Group `json:"cgroup"`
	PID     int          `json:"pid"`
	Slot    int          `json:"slot"`
	// Limited marks a cell that was started with limits.
	Limited bool `json:"limited,omitempty"`
	// Programs are those that the cell is pinned to, by name.
	Programs map[string]program `json:"programs,omitempty"`
	// Stopping is set before dockerd is asked to end.
	Stopping bool `json:"stopping,omitempty"`
}

func (r record) save(stateDir string) error {
	content, err := json.Marshal(r)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(stateDir, 0o700); err != nil {
		return err
	}
	defer crashpoint.Pass()
	return atomicwriter.WriteFile(filepath.Join(stateDir, recordFile), content, 0o600)
}

func loadRecord(stateDir string) (record, error) {
	var r record
	path := filepath.Join(stateDir, recordFile)
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return r, ErrNoCell
	}
	if err == nil {
		err = json.Unmarshal(content, &r)
	}
	if err == nil && (r.Version != recordVersion || len(r.Cgroup) == 0) {
		err = fmt.Errorf("it has version %d, and this Bulkhead knows %d", r.Version, recordVersion)
	}
	if err != nil {
		return r, fmt.Errorf("read %s: %w", path, err)
	}
	return r, nil
}

// SlotOf returns the slot of the cell recorded in stateDir, or 0.
func SlotOf(stateDir string) int {
	r, _ := loadRecord(stateDir) // AdoptCell reports what is wrong with it.
	return r.Slot
}

// openInit returns a pidfd of the cell's first process. The pid may have gone
// to another process since, but that one cannot be in this cell's cgroup.
func (r record) openInit() (*os.File, error) {
	if r.PID == 0 {
		return nil, ErrNoCell
	}
	fd, err := unix.PidfdOpen(r.PID, unix.PIDFD_NONBLOCK)
	if errors.Is(err, unix.ESRCH) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT) {
		return nil, ErrNoCell
	}
	if err != nil {
		return nil, fmt.Errorf("open the cell's init: %w", err)
	}
	pidfd := os.NewFile(uintptr(fd), "cell init")
	membership, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", r.PID)) // Empty once it has ended.
	if !bytes.Contains(membership, []byte(filepath.Join(filepath.Base(r.Cgroup[0].Path), cellCgroup))) {
		pidfd.Close()
		return nil, ErrNoCell
	}
	return pidfd, nil
}

// Clear kills the cell recorded in stateDir, if it runs, and removes all that
// is left of it.
func Clear(stateDir string) error {
	rec, err := loadRecord(stateDir)
	if errors.Is(err, ErrNoCell) {
		return os.RemoveAll(stateDir)
	}
	if err != nil {
		return err
	}
	pidfd, err := rec.openInit()
	if err == nil {
		err = sendSignal(pidfd, unix.SIGKILL)
		pidfd.Close()
	}
	if err != nil && !errors.Is(err, ErrNoCell) {
		return err
	}
	if err := removeCgroup(rec.Cgroup); err != nil {
		return err
	}
	return os.RemoveAll(stateDir)
}
