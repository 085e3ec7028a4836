package forkctl

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"bulkhead/forkctl/image"
	"bulkhead/forkctl/scrub"
	"bulkhead/internal/tree"
	"bulkhead/isolate/dataroot"
	"bulkhead/isolate/plan"
)

const (
	// minSearched is the shortest value that a search can tell from chance.
	minSearched = 6
	maxRemnants = 200
	// maxScanned is the largest file that is searched in a checkpoint or a fork.
	maxScanned = 1 << 20
)

// Remnant is a place that still holds lifted values.
type Remnant struct {
	// Kind is file, volume, container, layer, checkpoint or fork.
	Kind, Place string
	Keys        []string
}

// search calls found for each file beneath dirs that holds some of the values, until that returns fs.SkipAll.
func search(ctx context.Context, root *os.Root, dirs []string, maxSize int64, values map[string][]byte, found func(name string, keys []string) error) error {
	files := tree.Tree{Root: root}
	linked := map[uint64][]string{} // A large file is read once, however many names it has.
	visit := func(file tree.Entry) error {
		if !file.IsFile() || min(file.Size, file.Blocks*512) > maxSize {
			return nil
		}
		keys, known := linked[file.Ino]
		var err error
		if !known {
			if keys, err = file.Holds(ctx, values); file.Nlink > 1 && file.Size > 64<<10 {
				linked[file.Ino] = keys
			}
		}
		if len(keys) > 0 {
			return found(file.Path, keys)
		}
		return err
	}
	for _, dir := range dirs {
		if err := files.Walk(ctx, dir, visit); errors.Is(err, fs.SkipAll) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

// dockerRecorded reports whether a container was, or once had been, created with one of the values.
func (s *Secrets) dockerRecorded(ctx context.Context, values map[string][]byte) (recorded bool, _ error) {
	err := s.repo.Checkpoints.ReadPresent(ctx, func(root *os.Root) error {
		processes, err := image.FromDataRoot(root.Name(), (*dataroot.DataRoot).Processes)
		for _, process := range processes {
			for _, value := range values {
				recorded = recorded || slices.ContainsFunc(process.Env, func(entry string) bool { return strings.Contains(entry, string(value)) })
			}
		}
		return errors.Join(err, search(ctx, root, []string{path.Join(image.DataDir, dataroot.RuntimeRecords)}, s.repo.Record().Size, values,
			func(string, []string) error { recorded = true; return fs.SkipAll }))
	})
	return recorded, err
}

// remnants searches every file of the repo, and then its checkpoints and forks.
func (s *Secrets) remnants(ctx context.Context, job *Job, values map[string][]byte) (remnants []Remnant, _ error) {
	r := s.repo
	values = maps.Clone(values)
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if len(values[key]) < minSearched {
			job.Warnf("%s is too short to search for, so copies of it may remain", key)
			delete(values, key)
		}
	}
	if len(values) == 0 {
		return nil, nil
	}
	err := r.Checkpoints.ReadPresent(ctx, func(root *os.Root) error {
		processes, err := image.FromDataRoot(root.Name(), (*dataroot.DataRoot).Processes)
		return errors.Join(err, search(ctx, root, []string{image.WorkingDir, image.HomeDir, image.DataDir}, r.Record().Size, values, func(name string, keys []string) error {
			if remnants = append(remnants, remnantAt(name, keys, processes)); len(remnants) < maxRemnants {
				return nil
			}
			job.Warnf("the search of the repo's files ended after %d of them", maxRemnants)
			return fs.SkipAll
		}))
	})
	if err != nil {
		return nil, err
	}
	// In a copy, the places where a value is put on purpose are enough to know that it is there.
	inCopy := func(kind, place string, owner *Repo, source string) {
		keys := map[string]bool{}
		err := owner.Checkpoints.ReadCopy(ctx, source, func(root *os.Root) error {
			return search(ctx, root, []string{path.Join(image.DataDir, dataroot.ContainersDir), image.WorkingDir}, maxScanned, values, func(_ string, found []string) error {
				for _, key := range found {
					keys[key] = true
				}
				if len(keys) == len(values) {
					return fs.SkipAll
				}
				return nil
			})
		})
		if len(keys) > 0 {
			remnants = append(remnants, Remnant{kind, place, slices.Sorted(maps.Keys(keys))})
		} else if err != nil && ctx.Err() == nil {
			job.Warnf("the %s %s could not be searched: %v", kind, place, err)
		}
	}
	for _, checkpoint := range r.Record().Checkpoints {
		inCopy("checkpoint", checkpoint.ID, r, r.Checkpoints.ImageID(checkpoint.ID))
	}
	for _, other := range r.m.ListAll() {
		// A search tells what a fork holds, which only production's administrators may learn of these.
		closed := !r.record.IsGrand() && (other.Record().Unprepared || other.Record().CreatedBy != job.Caller.UID || other.Record().Owners().Key != job.Key)
		if strings.HasPrefix(other.Name(), r.Name()+":") && other.record.CheckUsable() == nil && !closed {
			inCopy("fork", other.Name(), other, other.record.GUID)
		}
	}
	return remnants, context.Cause(ctx)
}

// remnantAt names a file of the image as its user knows it.
func remnantAt(name string, keys []string, processes []dataroot.Process) Remnant {
	if rest, ok := strings.CutPrefix(name, image.WorkingDir+"/"); ok {
		return Remnant{"file", path.Join(plan.WorkingDir, rest), keys}
	}
	if rest, ok := strings.CutPrefix(name, image.HomeDir+"/"); ok {
		return Remnant{"file", path.Join(plan.Home, rest), keys}
	}
	name = strings.TrimPrefix(name, image.DataDir+"/")
	part, owner, within := dataroot.Locate(name)
	i := slices.IndexFunc(processes, func(p dataroot.Process) bool { return p.ID == owner })
	switch {
	case part == dataroot.VolumeFiles:
		return Remnant{"volume", scrub.VolumePrefix + owner + "/" + within, keys}
	case part == dataroot.LayerFiles:
		return Remnant{"layer", "/" + within, keys}
	case part == dataroot.ContainerRecords && i >= 0 && strings.Contains(within, ".log"):
		return Remnant{"container", processes[i].Name + " (log)", keys}
	case part == dataroot.ContainerRecords && i >= 0:
		return Remnant{"container", processes[i].Name + " (settings)", keys}
	}
	return Remnant{"file", "Docker's " + name, keys}
}
