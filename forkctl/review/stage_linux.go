package review

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/docker/go-units"
	"golang.org/x/sys/unix"

	"bulkhead/internal/durable"
	"bulkhead/internal/fault"
)

const (
	journalVersion = 1
	journalFile    = "journal.json"
	draftFile      = "journal.draft"
)

// ErrNoRoom means that the files would leave the target short of space.
var ErrNoRoom = fault.New(fault.Failed, "the files would take more than half of the free space").
	Try("Name fewer files, or grow the parent with `bulkhead repo resize`")

// A stage is a folder on the target's filesystem that nobody else can reach.
// Each step has a slot in it, named by its number: for the new file before the
// step, and for the one that it displaced afterwards.
type journal struct {
	Version int    `json:"version"`
	Steps   []step `json:"steps"`
}

type step struct {
	// Path need not be UTF-8.
	Path []byte `json:"path"`
	// Old is as it was found in the target, and New as it was made in the slot.
	Old Node `json:"old"`
	New Node `json:"new"`
}

func (s step) onlyAttributes() bool { return s.Old.IsFolder() && s.New.IsFolder() }

// Stage copies the plan's files to a new stage at dir. Nothing comes of it without Arm.
func (p *Plan) Stage(ctx context.Context, dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	stage, err := OpenTree(dir)
	if err != nil {
		return err
	}
	defer stage.Close()
	if err := p.checkRoom(stage); err != nil {
		return err
	}
	written := journal{Version: journalVersion}
	for i, c := range p.inOrder() {
		s := step{[]byte(c.Path), c.Old, c.New}
		if c.New.Exists() && !s.onlyAttributes() {
			if s.New, err = p.fill(ctx, stage, strconv.Itoa(i), c); err != nil {
				return fmt.Errorf("copy %s: %w", Quote(c.Path), err)
			}
		}
		written.Steps = append(written.Steps, s)
	}
	encoded, err := json.Marshal(written)
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, draftFile), encoded, 0o600); err != nil {
		return err
	}
	return unix.Syncfs(stage.fd())
}

// Arm binds whoever next calls Settle to carry out what was staged.
func Arm(dir string) error {
	return durable.Rename(filepath.Join(dir, draftFile), filepath.Join(dir, journalFile))
}

// inOrder empties a folder before it goes, and makes one before it is filled.
func (p *Plan) inOrder() []Change {
	deletions := slices.DeleteFunc(slices.Clone(p.Changes), func(c Change) bool { return c.New.Exists() })
	slices.Reverse(deletions)
	return append(deletions, slices.DeleteFunc(slices.Clone(p.Changes), func(c Change) bool { return !c.New.Exists() })...)
}

func (p *Plan) checkRoom(stage Tree) error {
	var space unix.Statfs_t
	if err := unix.Fstatfs(stage.fd(), &space); err != nil {
		return err
	}
	needed, free := 0.0, float64(space.Bavail)*float64(space.Bsize)
	for _, c := range p.Changes {
		if c.New.Exists() {
			needed += float64(c.New.contentSize()) + float64(space.Bsize)
		}
	}
	if needed > free/2 {
		return fmt.Errorf("%w (%s of %s)", ErrNoRoom, units.BytesSize(needed), units.BytesSize(free))
	}
	return nil
}

// fill takes content, mode and owner. The fork's links, times and extended attributes stay behind.
func (p *Plan) fill(ctx context.Context, stage Tree, slot string, c Change) (_ Node, err error) {
	switch at := filepath.Join(stage.Name(), slot); {
	case c.New.IsFolder():
		err = os.Mkdir(at, 0o700)
	case c.New.isSymlink():
		var target []byte
		if target, err = p.source.Content(c.Path, c.New); err == nil {
			err = os.Symlink(string(target), at)
		}
	case p.merged[c.Path] != nil:
		err = os.WriteFile(at, p.merged[c.Path], 0o600)
	default:
		err = p.copyFile(ctx, c.Path, at)
	}
	if err == nil {
		err = p.setACL(stage, slot, c)
	}
	if err == nil {
		err = setAttributes(stage, slot, c.New)
	}
	if err != nil {
		return Node{}, err
	}
	return stage.child(slot)
}

func (p *Plan) copyFile(ctx context.Context, unsafePath, to string) (retErr error) {
	source, err := p.source.open(unsafePath, unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer source.Close()
	file, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer func() { retErr = errors.Join(retErr, file.Close()) }()
	for ctx.Err() == nil {
		if _, err := io.CopyN(file, source, 16<<20); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// setAttributes needs a name that nobody can swap. The owner comes first, as chown clears the set-id bits.
func setAttributes(folder Tree, name string, n Node) error {
	if err := unix.Fchownat(folder.fd(), name, int(n.UID), int(n.GID), unix.AT_SYMLINK_NOFOLLOW); err != nil || n.isSymlink() {
		return err
	}
	return unix.Fchmodat(folder.fd(), name, n.Permissions(), 0)
}
