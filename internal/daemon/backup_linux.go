package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"path/filepath"
	"strings"

	"bulkhead/forkctl"
	"bulkhead/forkctl/backup"
	"bulkhead/forkctl/catalog"
	"bulkhead/internal/api"
	"bulkhead/internal/fault"
)

const maxTargetSize = 1 << 20

// target reads the store that policy has seen as location, with what opens it.
func (r *request) target(location string) (target backup.Target, _ error) {
	err := json.NewDecoder(io.LimitReader(r.Stdin, maxTargetSize)).Decode(&target)
	if err != nil || backup.Redact(target.Location) != location || target.Env["RESTIC_PASSWORD"] == "" {
		return target, fault.Errorf(fault.Usage, "the backups' password did not come with the call").
			Try("Set RESTIC_PASSWORD or RESTIC_PASSWORD_FILE; sudo passes on only what is set after it")
	}
	return target, nil
}

func backUp(ctx context.Context, r *request, p api.BackupParams) (api.BackupResult, error) {
	options := forkctl.BackupOptions{Keep: p.Keep, Exclude: cleanPaths(p.ExcludeGrant), Include: cleanPaths(p.IncludeGrant)}
	if p.To != "" {
		target, err := r.target(p.To)
		if err != nil {
			return api.BackupResult{}, err
		}
		options.Target = &target
	}
	done, err := r.repo.Backups.Make(ctx, r.job, options)
	last := r.repo.Record().Backup
	return api.BackupResult{
		Name: p.Name, Snapshot: done.Snapshot, Bytes: done.Bytes, Added: done.Added, UnchangedFiles: done.Unchanged,
		Grants: last.Grants, ExcludedGrants: last.ExcludedGrants,
	}, err
}

func cleanPaths(paths []string) (clean []string) {
	for _, path := range paths {
		clean = append(clean, filepath.Clean(path))
	}
	return clean
}

func listBackups(ctx context.Context, r *request, p api.BackupListParams) ([]api.Snapshot, error) {
	target, err := targetToList(r, p)
	if err != nil {
		return nil, err
	}
	snapshots, err := r.repos.ListBackups(ctx, r.job, target)
	listed := []api.Snapshot{}
	for _, snapshot := range snapshots {
		if p.Name == "" || snapshot.Name() == p.Name {
			listed = append(listed, describeSnapshot(snapshot))
		}
	}
	return listed, err
}

func targetToList(r *request, p api.BackupListParams) (backup.Target, error) {
	if p.From != "" {
		return r.target(p.From)
	}
	if p.Name == "" {
		return backup.Target{}, fault.Errorf(fault.Usage, "whose backups?").Try("Give --name, --from or both")
	}
	if r.repo == nil {
		return backup.Target{}, fault.InRepo(p.Name, catalog.ErrNotFound)
	}
	return r.repo.Backups.Target()
}

func verifyBackup(ctx context.Context, r *request, p api.BackupVerifyParams) (api.VerifiedBackup, error) {
	snapshot, containers, err := r.repo.Backups.Verify(ctx, r.job, p.Snapshot)
	return api.VerifiedBackup{Snapshot: describeSnapshot(snapshot), Containers: containers}, err
}

func restore(ctx context.Context, r *request, p api.RestoreParams) (_ api.RestoredBackup, err error) {
	options := forkctl.RestoreOptions{Name: p.Name, As: p.As, Snapshot: p.Snapshot, Unencrypted: p.NoEncrypt, Places: map[string]string{}}
	for _, pair := range p.GrantTo {
		path, place, found := strings.Cut(pair, "=/")
		if !found {
			return api.RestoredBackup{}, fault.Errorf(fault.Usage, "%q is not PATH=PLACE", pair).Try("Give two absolute paths, as in --grant-to /srv/media=/srv/media")
		}
		options.Places[filepath.Clean(path)] = filepath.Clean("/" + place)
	}
	if options.Target, err = r.target(p.From); err == nil && p.Size != "" {
		options.Size, err = parseSize(p.Size)
	}
	if err != nil {
		return api.RestoredBackup{}, err
	}
	repo, snapshot, err := r.repos.Restore(ctx, r.job, options)
	if errors.Is(err, forkctl.ErrExists) {
		return api.RestoredBackup{}, fault.Errorf(fault.Exists, "%v, and a restore never replaces one", err).Try("Restore beside it with --as NAME, or delete it first")
	}
	if err != nil {
		return api.RestoredBackup{}, err
	}
	return api.RestoredBackup{Repo: describe(repo), Snapshot: describeSnapshot(snapshot)}, nil
}

func describeSnapshot(s backup.Snapshot) api.Snapshot {
	return api.Snapshot{ID: s.ID, Time: s.Time, Name: s.Name(), GUID: s.GUID(), Host: s.Host}
}
