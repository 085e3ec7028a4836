package forkctl

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"al.essio.dev/pkg/shellescape"

	"bulkhead/forkctl/backup"
	"bulkhead/forkctl/catalog"
	"bulkhead/internal/fault"
	"bulkhead/internal/pathutil"
	"bulkhead/isolate"
)

// errNoSuchGrant means that a path was named that is not among the grants.
var errNoSuchGrant = fault.New(fault.Usage, "is not one of the writable grants").Try("Give the path as it was granted")

func pathsOf(grants []isolate.Grant) (paths []string) {
	for _, grant := range grants {
		paths = append(paths, grant.Path)
	}
	return paths
}

// grantsWithData are those that belong in a backup.
func grantsWithData(grants []isolate.Grant, excluded []string) []isolate.Grant {
	return slices.DeleteFunc(slices.Clone(grants), func(g isolate.Grant) bool {
		return g.ReadOnly || slices.Contains(excluded, g.Path) || !backup.HasFiles(g)
	})
}

func excludedGrants(record catalog.Repo, options BackupOptions) (excluded []string, _ error) {
	writable := pathsOf(slices.DeleteFunc(slices.Clone(record.Grants), func(g isolate.Grant) bool { return g.ReadOnly }))
	for _, path := range slices.Concat(options.Exclude, options.Include) {
		if !slices.Contains(writable, path) {
			return nil, fmt.Errorf("%s %w of %s", path, errNoSuchGrant, record.Name)
		}
	}
	return slices.DeleteFunc(writable, func(path string) bool {
		return slices.Contains(options.Include, path) || !slices.Contains(options.Exclude, path) && !slices.Contains(record.Backup.ExcludedGrants, path)
	}), nil
}

// placeGrants returns the grants of a restored repo: each saved path that has a place, with that place as its source.
func (m *Manager) placeGrants(manifest backup.Manifest, places map[string]string) (grants []isolate.Grant, _ error) {
	for path, place := range places {
		if _, saved := manifest.GrantPath(path); !saved {
			return nil, fmt.Errorf("%s %w in that backup, which has %q", path, errNoSuchGrant, manifest.SavedGrants)
		}
		if err := backup.CheckPlace(place); err != nil {
			return nil, err
		}
		source, err := filepath.EvalSymlinks(place)
		if errors.Is(err, fs.ErrNotExist) {
			source, err = filepath.EvalSymlinks(filepath.Dir(place))
			source = filepath.Join(source, filepath.Base(place))
		}
		grant := isolate.Grant{Path: path, Source: source}
		if slices.ContainsFunc(grants, func(g isolate.Grant) bool {
			return pathutil.Within(g.Source, source) || pathutil.Within(source, g.Source)
		}) {
			err = errors.New("it overlaps the place of another")
		}
		if err := errors.Join(err, grant.Validate(), m.checkNotOwn(source)); err != nil {
			return nil, fmt.Errorf("%s %w: %w", place, backup.ErrBadPlace, err)
		}
		grants = append(grants, grant)
	}
	slices.SortFunc(grants, func(a, b isolate.Grant) int { return len(a.Path) - len(b.Path) }) // An inner one is mounted last.
	return grants, nil
}

// restoreGrants fills the sources of the grants. It publishes none until it has read all.
func (b foundBackup) restoreGrants(ctx context.Context, job *Job, grants []isolate.Grant) (retErr error) {
	var all []*backup.StagedGrant
	defer func() {
		for _, staged := range all {
			retErr = errors.Join(retErr, staged.Discard())
		}
	}()
	for _, grant := range grants {
		job.Progress("restore " + grant.Path)
		staged, err := b.store.StageGrant(ctx, b.Snapshot, b.manifest, grant.Path, grant.Source)
		if err != nil {
			return err
		}
		all = append(all, staged)
	}
	for _, staged := range all {
		if err := staged.Publish(); err != nil {
			return err
		}
	}
	return nil
}

// warnOfGrants says how to get each grant that the restored repo lacks.
func (b foundBackup) warnOfGrants(job *Job, name string, places map[string]string) {
	for _, grant := range b.manifest.Grants {
		command := []string{"bulkhead", "repo", "grant", "--name", name, "--path", grant.Path}
		if grant.ReadOnly {
			command = append(command, "--read-only")
		}
		if _, saved := b.manifest.GrantPath(grant.Path); !saved {
			job.Warnf("%s was granted, and is not in the backup; once its files are there: %s", grant.Path, shellescape.QuoteCommand(command))
		} else if places[grant.Path] == "" {
			job.Warnf("%s is in the backup, and was NOT restored; for that, restore with --grant-to %s. If its files are still there: %s",
				grant.Path, shellescape.Quote(grant.Path+"=PLACE"), shellescape.QuoteCommand(command))
		}
	}
}

// standInForGrants gives a fork that verifies a backup the granted paths, with no way to change the host: a copy
// of each that was saved, the path itself if the grand may only read it and it has no socket, and otherwise an empty one.
func (b foundBackup) standInForGrants(ctx context.Context, job *Job, fork *Repo, ofGrand []isolate.Grant) error {
	top, err := filepath.EvalSymlinks(fork.image.Path(""))
	if err != nil || len(b.manifest.Grants) == 0 {
		return err
	}
	if top, err = os.MkdirTemp(top, "grants"); err != nil {
		return err
	}
	var grants, saved []isolate.Grant
	for i, grant := range b.manifest.Grants {
		standIn := isolate.Grant{Path: grant.Path, ReadOnly: grant.ReadOnly, Source: filepath.Join(top, strconv.Itoa(i))}
		if _, has := b.manifest.GrantPath(grant.Path); has {
			saved = append(saved, standIn)
		} else if grant.ReadOnly && slices.Contains(ofGrand, grant) && holdsOnlyFiles(ctx, grant.Source) {
			standIn = grant
		} else {
			job.Warnf("%s is not in the backup, and is empty in this test", grant.Path)
			if err := emptyLike(grant.Source, standIn.Source); err != nil {
				return err
			}
		}
		grants = append(grants, standIn)
	}
	if err := b.restoreGrants(ctx, job, saved); err != nil {
		return err
	}
	return fork.record.Update(func(record *catalog.Repo) { record.Grants = grants })
}

func emptyLike(original, path string) error {
	info, err := os.Lstat(original)
	if err := backup.MakeEmpty(path, err != nil || info.IsDir()); err != nil {
		return err
	}
	return os.Chmod(path, 0o777) //nolint:gosec // For whichever user the container runs as. It is in the fork's image.
}

// holdsOnlyFiles is false if there is a socket or a FIFO, which leads to the host even on a read-only mount.
func holdsOnlyFiles(ctx context.Context, path string) bool {
	return filepath.WalkDir(path, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type()&(fs.ModeSocket|fs.ModeNamedPipe) != 0 {
			return fs.ErrInvalid
		}
		return errors.Join(err, ctx.Err())
	}) == nil
}
