package review

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"bulkhead/internal/crashpoint"
	"bulkhead/internal/durable"
	"bulkhead/internal/fault"
)

// ErrHalfApplied means that an apply could be neither finished nor wholly undone.
var ErrHalfApplied = fault.New(fault.Failed, "these could not be put back")

var errMoved = errors.New("it changed meanwhile")

// Settle applies an armed stage, resuming where an earlier attempt stopped, and then removes the stage, armed or not.
// Each path changes atomically. If one was written to meanwhile, the others are put back and the error is a
// ConflictError.
func Settle(stageDir, targetDir string) error {
	t, err := openTransfer(stageDir, targetDir)
	if errors.Is(err, fs.ErrNotExist) {
		return os.RemoveAll(stageDir)
	} else if err != nil {
		return err
	}
	defer t.close()
	outcome := t.run()
	// The journal goes first: without their slots, its steps would be misread.
	if err := errors.Join(unix.Syncfs(t.stage.fd()), os.Remove(filepath.Join(stageDir, journalFile)), durable.Sync(stageDir)); err != nil {
		return errors.Join(outcome, err)
	}
	return errors.Join(outcome, os.RemoveAll(stageDir))
}

type transfer struct {
	journal
	stage, target Tree
}

func openTransfer(stageDir, targetDir string) (*transfer, error) {
	var t transfer
	encoded, err := os.ReadFile(filepath.Join(stageDir, journalFile))
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(encoded, &t.journal); err != nil {
		return nil, fmt.Errorf("read the journal of an apply: %w", err)
	}
	if t.Version != journalVersion {
		return nil, fmt.Errorf("an apply was begun with journal version %d, and this Bulkhead reads %d: upgrade Bulkhead", t.Version, journalVersion)
	}
	var stageErr error
	t.stage, stageErr = OpenTree(stageDir)
	t.target, err = OpenTree(targetDir)
	if err := errors.Join(stageErr, err); err != nil {
		t.close()
		return nil, err
	}
	return &t, nil
}

func (t *transfer) close() {
	t.stage.Close()
	t.target.Close()
}

func (t *transfer) run() error {
	for i, s := range t.Steps {
		err := t.forward(s, strconv.Itoa(i))
		crashpoint.Pass()
		if errors.Is(err, errMoved) || errors.Is(err, fs.ErrExist) || isAbsent(err) {
			return errors.Join(&ConflictError{[]string{string(s.Path)}}, t.undo())
		} else if err != nil {
			return errors.Join(fmt.Errorf("carry %s: %w", Quote(string(s.Path)), err), t.undo())
		}
	}
	return nil
}

func (t *transfer) undo() error {
	var stuck []string
	for i, s := range slices.Backward(t.Steps) {
		if t.backward(s, strconv.Itoa(i)) != nil {
			stuck = append(stuck, string(s.Path))
		}
	}
	if len(stuck) > 0 {
		return fmt.Errorf("%w: %s", ErrHalfApplied, Some(stuck))
	}
	return nil
}

func (t *transfer) forward(s step, slot string) error {
	if s.onlyAttributes() {
		return t.reattribute(s, s.Old, s.New)
	}
	done, err := t.isDone(s, slot)
	if err == nil && !done {
		err = t.swap(s, slot, s.Old, s.New)
	}
	if err != nil || !s.Old.Exists() {
		return err
	}
	return expect(t.stage, slot, s.Old) // A write may have come between the look and the swap.
}

func (t *transfer) backward(s step, slot string) error {
	if s.onlyAttributes() {
		if err := t.reattribute(s, s.New, s.Old); !errors.Is(err, errMoved) && !isAbsent(err) {
			return err
		}
		return nil
	}
	if done, err := t.isDone(s, slot); err != nil || !done {
		return err
	}
	return t.swap(s, slot, s.New, s.Old)
}

// isDone derives a step's state from its slot, so that no progress has to be recorded.
func (t *transfer) isDone(s step, slot string) (bool, error) {
	inSlot, err := t.stage.child(slot)
	return inSlot.Inode != s.New.Inode, err
}

// swap takes from out of the target, if it is still there, and puts to in its place.
func (t *transfer) swap(s step, slot string, from, to Node) error {
	return t.target.at(string(s.Path), func(folder Tree, name string) error {
		if err := expect(folder, name, from); err != nil {
			return err
		}
		switch {
		case !to.Exists():
			return unix.Renameat2(folder.fd(), name, t.stage.fd(), slot, unix.RENAME_NOREPLACE)
		case !from.Exists():
			return unix.Renameat2(t.stage.fd(), slot, folder.fd(), name, unix.RENAME_NOREPLACE)
		default:
			return unix.Renameat2(t.stage.fd(), slot, folder.fd(), name, unix.RENAME_EXCHANGE)
		}
	})
}

// expect does not go by the change time, which a rename sets. A folder must be empty.
func expect(folder Tree, name string, want Node) error {
	found, err := folder.child(name)
	if err != nil {
		return err
	}
	if found.Inode != want.Inode || !found.sameAttributes(want) || want.hasContent() && (found.Modified != want.Modified || found.Size != want.Size) {
		return errMoved
	}
	if !found.IsFolder() {
		return nil
	}
	if entries, err := folder.count(name, 1); err != nil || entries == 0 {
		return err
	}
	return errMoved
}

func (t *transfer) reattribute(s step, from, to Node) error {
	folder, err := t.target.folder(string(s.Path))
	if err != nil {
		return err
	}
	defer folder.Close()
	found, err := folder.child(".")
	if err != nil {
		return err
	}
	// After a crash, the owner may be set and the mode not.
	if found.Mode != from.Mode && found.Mode != to.Mode || found.UID != from.UID && found.UID != to.UID {
		return errMoved
	}
	return setAttributes(folder, ".", to)
}
