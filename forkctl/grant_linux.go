package forkctl

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"bulkhead/forkctl/catalog"
	"bulkhead/internal/pathutil"
	"bulkhead/isolate"
)

// Grants are the host paths that a grand's containers may bind.
type Grants struct{ repo *Repo }

// Grant lets the containers of a stopped grand bind a host path.
func (g *Grants) Grant(ctx context.Context, job *Job, grant isolate.Grant) error {
	if err := g.repo.m.checkGrant(job, g.repo.Record().Kind, &grant); err != nil {
		return err
	}
	return g.regrant(ctx, job, grant.Path, grant)
}

// Revoke takes a grant back from a stopped grand.
func (g *Grants) Revoke(ctx context.Context, job *Job, path string) error {
	if !slices.ContainsFunc(g.repo.Record().Grants, func(g isolate.Grant) bool { return g.Path == path }) {
		return fmt.Errorf("a grant of %s to %s %w", path, g.repo.Name(), catalog.ErrNotFound)
	}
	return g.regrant(ctx, job, path)
}

func (g *Grants) regrant(ctx context.Context, job *Job, path string, grants ...isolate.Grant) error {
	r := g.repo
	return r.operate(ctx, job, func(context.Context) error {
		if r.Cell.Running() != nil {
			return r.record.Error(errRunning)
		}
		r.Docker.close() // Its guard knows the old grants.
		err := r.record.Update(func(record *catalog.Repo) {
			record.Grants = append(slices.DeleteFunc(slices.Clone(record.Grants), func(g isolate.Grant) bool { return g.Path == path }), grants...)
			// Containers that still bind a revoked path must not get an empty folder.
			record.Withheld = slices.DeleteFunc(slices.Clone(record.Withheld), func(p string) bool { return pathutil.Within(p, path) })
			if len(grants) == 0 {
				record.Withheld = append(record.Withheld, path)
			}
		})
		return errors.Join(err, r.Docker.open())
	})
}

// checkGrant also fills in the grant's Source.
func (m *Manager) checkGrant(job *Job, kind catalog.Kind, grant *isolate.Grant) error {
	if err := m.grantProblem(kind, grant); err != nil {
		return fmt.Errorf("%s %w: %w", grant.Path, errBadGrant, err)
	}
	if grant.HonorsSetID() {
		job.Warnf("the host honors setuid in %s, so containers that can write there cannot set the setuid or setgid bit, "+
			"and only root can run or change code in this repo; to lift both limits, mount it nosuid", grant.Path)
	}
	return nil
}

func (m *Manager) grantProblem(kind catalog.Kind, grant *isolate.Grant) error {
	if !kind.IsGrand() {
		return errors.New("only a grand gets host paths")
	}
	if err := grant.Validate(); err != nil {
		return err
	}
	actual, err := filepath.EvalSymlinks(grant.Path)
	if err != nil {
		return err
	}
	grant.Source = actual
	return m.checkNotOwn(actual)
}

// checkNotOwn takes a path without symlinks.
func (m *Manager) checkNotOwn(actual string) (err error) {
	for _, own := range []string{m.config.Root, m.config.RunDir, m.config.Pool.Dir, m.config.HostKeyFile} {
		if own, err = filepath.EvalSymlinks(own); err != nil {
			return err
		}
		if pathutil.Within(actual, own) || pathutil.Within(own, actual) {
			return fmt.Errorf("it overlaps Bulkhead's own %s", own)
		}
	}
	return nil
}
