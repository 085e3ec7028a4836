package isolate

import (
	"errors"
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"bulkhead/isolate/cgroup"
	"bulkhead/isolate/plan"
	"bulkhead/isolate/thread"
)

// StartCell starts a cell and its dockerd, which may need a moment before it
// answers. wire sets up the cell's network namespace before dockerd sees it.
// After an error, no process, cgroup or file that this call made remains.
func StartCell(spec CellSpec, wire func(network *os.File) error) (_ *Cell, retErr error) {
	own, err := cgroup.ForCells()
	if err != nil {
		return nil, err
	}
	// The record is written first, so that the next daemon can find and remove whatever a crash leaves behind.
	rec := record{Version: recordVersion, Cgroup: placeCgroup(own, spec), Slot: spec.Slot, Limited: spec.Limits != nil, Programs: installedPrograms()}
	defer func() {
		if retErr != nil {
			retErr = errors.Join(retErr, Clear(spec.StateDir))
		}
	}()
	if err := rec.save(spec.StateDir); err != nil {
		return nil, err
	}
	ids, delegated := rangeOf(spec.Slot), rec.Cgroup.Child(cellCgroup)
	err = errors.Join(createCgroup(rec.Cgroup, spec.Limits), delegated.Create(), rec.Cgroup.Child(sandboxCgroup).Create(), delegated.Delegate(ids.host(0)))
	if err != nil {
		return nil, fmt.Errorf("make the cell's cgroup: %w", err)
	}

	first, err := launchInit(spec, rec)
	if err != nil {
		return nil, err
	}
	defer func() {
		if retErr != nil {
			first.abandon()
		} else {
			first.control.Close()
			retErr = first.Release() // Cell collects it.
		}
	}()
	if err := enter(delegated, first.Pid, spec.Limits); err != nil {
		return nil, err
	}
	if err := raiseCeilings(first.Pid, spec); err != nil {
		return nil, err
	}
	rec.PID = first.Pid
	if err := rec.save(spec.StateDir); err != nil {
		return nil, err
	}
	cell, err := attach(spec, rec)
	if err != nil {
		return nil, err
	}
	if err = wire(cell.network); err == nil {
		err = first.sendPlan(plan.Cell{Hostname: spec.Hostname, Cgroups: own.Hierarchies()})
	}
	if err != nil {
		return nil, err
	}
	return cell, nil
}

func launchInit(spec CellSpec, rec record) (first *child, err error) {
	hasDeviceFilter := filterDevices(rec.Cgroup, spec)
	ids := rangeOf(spec.Slot)
	idmap, err := openIDMap(spec.Program, ids.mapping(), ids.mapping())
	if err != nil {
		return nil, err
	}
	defer idmap.Close()
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	log, err := os.OpenFile(spec.LogFile, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: spec.rawSocket()})
	if err != nil {
		return nil, err
	}
	raw, err := inheritable(listener)
	if err != nil {
		return nil, err
	}
	defer raw.Close()

	err = thread.Disposable(func() error {
		root := newTree(spec.StateDir, ids)
		root.pin(rec.Programs)
		listener := root.cell(spec, idmap, hasDeviceFilter)
		if root.err != nil {
			return root.err
		}
		proxy, err := inheritable(listener)
		if err != nil {
			return err
		}
		defer proxy.Close()
		first, err = root.launch(plan.RoleInit, unix.CLONE_NEWNET, null, log, log, raw, proxy)
		return err
	})
	return first, err
}

// inheritable turns a listener into a file for a child.
func inheritable(listener *net.UnixListener) (*os.File, error) {
	listener.SetUnlinkOnClose(false)
	defer listener.Close()
	return listener.File()
}
