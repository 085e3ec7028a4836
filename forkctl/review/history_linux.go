package review

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"bulkhead/internal/durable"
)

const (
	historyVersion = 1
	// keptVersions allows for applies that were recorded and then undone.
	keptVersions = 8
)

// History is what one fork's applies have put in a target, by quoted path. The target having one of
// these versions is no change on its side. It is kept in the target's image, so a reset takes it back too.
type History struct {
	Version int                  `json:"version"`
	Paths   map[string][]version `json:"paths"`
}

type version struct {
	// Node has the type, mode, owner and size. It is the zero value for a deletion.
	Node Node   `json:"node"`
	Sum  []byte `json:"sum,omitempty"`
	// InFork is the fork's text, where the target got real values in the place of its stand-ins.
	InFork []byte `json:"in_fork,omitempty"`
}

// ReadHistory takes a missing file for an empty history.
func ReadHistory(file string) (History, error) {
	history := History{Version: historyVersion, Paths: map[string][]version{}}
	encoded, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return history, nil
	}
	if err == nil {
		err = json.Unmarshal(encoded, &history)
	}
	if err == nil && history.Version != historyVersion {
		err = fmt.Errorf("it has version %d, and this Bulkhead reads %d: upgrade Bulkhead", history.Version, historyVersion)
	}
	if err != nil {
		return history, fmt.Errorf("read the record of earlier applies: %w", err)
	}
	return history, nil
}

// Record adds the plan to the history in a file. It must come before the plan is carried out.
func (p *Plan) Record(file string) error {
	history, err := ReadHistory(file)
	if err != nil {
		return err
	}
	for _, c := range p.Changes {
		v := version{Node: Node{Mode: c.New.Mode, UID: c.New.UID, GID: c.New.GID, Size: c.New.Size}}
		if merged := p.merged[c.Path]; merged != nil {
			sum := sha256.Sum256(merged)
			v.Sum, v.Node.Size = sum[:], int64(len(merged))
			v.InFork, err = p.source.Content(c.Path, c.New)
		} else if c.New.hasContent() {
			v.Sum, err = p.source.sum(c.Path, c.New)
		}
		if err != nil {
			return err
		}
		versions := append(slices.Clip(history.Paths[Quote(c.Path)]), v)
		history.Paths[Quote(c.Path)] = versions[max(0, len(versions)-keptVersions):]
	}
	encoded, err := json.Marshal(history)
	if err := cmp.Or(err, os.MkdirAll(filepath.Dir(file), 0o700)); err != nil {
		return err
	}
	return durable.WriteFile(file, encoded, 0o600)
}

// sum returns the SHA-256 of a symlink's target, or of a file of any size.
func (t Tree) sum(unsafePath string, n Node) ([]byte, error) {
	hash := sha256.New()
	if n.isSymlink() {
		target, err := t.Content(unsafePath, n)
		hash.Write(target)
		return hash.Sum(nil), err
	}
	file, err := t.open(unsafePath, unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	_, err = io.Copy(hash, io.LimitReader(file, n.Size))
	return hash.Sum(nil), err
}

// match returns what the target has at a path, and its version if an earlier apply put it there. The
// credentials in it may differ, as they do in a rehearsal.
func (h History) match(target Tree, unsafePath string, standIns *merger) (found Node, _ *version, err error) {
	if found, err = target.Lstat(unsafePath); err != nil {
		return found, nil, err
	}
	var sum []byte
	for _, v := range slices.Backward(h.Paths[Quote(unsafePath)]) {
		if !found.sameAttributes(v.Node) || found.hasContent() && found.Size != v.Node.Size {
			continue
		}
		if found.hasContent() && sum == nil {
			if sum, err = target.sum(unsafePath, found); err != nil {
				return found, nil, err
			}
		}
		isSame := slices.Equal(sum, v.Sum)
		if !isSame && v.InFork != nil {
			present, err := target.Content(unsafePath, found)
			if err != nil {
				return found, nil, err
			}
			_, isSame = standIns.replacedIn(v.InFork, present)
		}
		if isSame {
			copy(found.Sum[:], sum)
			return found, &v, nil
		}
	}
	return found, nil, nil
}

// Against returns the changes as an apply to target sees them: with the named contents of ignored
// folders, from what earlier applies carried, and with what the fork has taken back since then.
func (f *Files) Against(ctx context.Context, target Tree, history History, standIns StandIns) (*Files, error) {
	against, merger := *f, &merger{StandIns: standIns}
	against.Changes, against.carried = slices.Clone(f.Changes), map[string][]byte{}
	if err := against.expand(ctx, standIns.Named); err != nil {
		return nil, err
	}
	positions := map[string]int{}
	for i, c := range against.Changes {
		positions[c.Path] = i
	}
	for _, quoted := range slices.Sorted(maps.Keys(history.Paths)) {
		name := Unquote(quoted)
		found, carried, err := history.match(target, name, merger)
		switch i, changed := positions[name]; {
		case err != nil || carried == nil:
		case changed:
			err = against.rebase(&against.Changes[i], target, found, carried)
		default:
			err = against.addReverted(name, target, found, carried)
		}
		if err := cmp.Or(err, context.Cause(ctx)); err != nil {
			return nil, err
		}
	}
	// A folder comes directly before what it holds.
	slices.SortFunc(against.Changes, func(a, b Change) int {
		return strings.Compare(strings.ReplaceAll(a.Path, "/", "\x00"), strings.ReplaceAll(b.Path, "/", "\x00"))
	})
	return &against, nil
}

// rebase makes what was carried the old side of a change.
func (f *Files) rebase(c *Change, target Tree, found Node, carried *version) (err error) {
	if c.isSummary() || c.is(found, c.New) {
		return nil
	}
	c.Old, c.Unread = found, c.Unread || found.contentSize() > maxFileSize
	if carried.InFork != nil {
		c.Old.Sum, f.carried[c.Path] = sha256.Sum256(carried.InFork), carried.InFork
	} else if !c.Unread {
		f.carried[c.Path], err = target.Content(c.Path, found)
	}
	return err
}

// addReverted is for a path that was carried, and that the diff no longer shows.
func (f *Files) addReverted(unsafePath string, target Tree, found Node, carried *version) error {
	c, err := f.changeAt(unsafePath)
	if err != nil || f.ignores.rootOf(c) != "" && !c.Old.untouched(c.New) {
		return err
	}
	var now []byte
	if c.Unread = c.New.contentSize() > maxFileSize; !c.Unread {
		if now, err = f.After.Content(c.Path, c.New); err != nil {
			return err
		}
		c.New.Sum = sha256.Sum256(now)
	}
	if c.is(found, c.New) || carried.InFork != nil && slices.Equal(carried.InFork, now) {
		return nil
	}
	if err := f.rebase(&c, target, found, carried); err != nil {
		return err
	}
	c.Hold = cmp.Or(f.hold(c, f.carried[c.Path], now), Reverted)
	f.Changes = append(f.Changes, c)
	return nil
}
