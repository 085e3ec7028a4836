package catalog

import (
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
)

// Load returns every repo, oldest first, from the catalog, its copies in dir, and
// what the pool holds of each GUID. It brings the first two in line with that.
//
// A record is followed in removing something only if a sound catalog holds it and
// the pool knows of no later one. Any other is made harmless first.
func (c *Catalog) Load(dir string, pool map[string]Holding) ([]Repo, error) {
	c.copies = copies(dir)
	copied, err := c.copies.read()
	if err != nil {
		return nil, err
	}
	listed := c.opened
	c.opened = nil
	for _, e := range listed {
		if copied == nil && len(pool) == 0 && !e.Repo.Intent.EndsInRemoval() {
			return nil, fmt.Errorf("the catalog lists %q, but the pool %s is new: mount the old one or set pool.dir back; if it is lost, move catalog.db away",
				e.Repo.Name, filepath.Dir(dir))
		}
	}
	c.startClock(listed, copied)
	guids := slices.Concat(slices.Collect(maps.Keys(listed)), slices.Collect(maps.Keys(copied)), slices.Collect(maps.Keys(pool)))
	slices.Sort(guids)

	var repos []Repo
	for _, guid := range slices.Compact(guids) {
		own, isListed := listed[guid]
		other, isCopied := copied[guid]
		holding, isHeld := pool[guid]
		c.revisions[guid] = max(own.Revision, other.Revision)
		repo, current := own.Repo, c.sound && isListed && own.Revision >= other.Revision
		if other.Revision > own.Revision {
			repo = other.Repo
		}
		if isListed || isCopied {
			repo = c.withLatestRights(repo)
		}
		switch {
		case !isListed && !isCopied:
			repo = holding.unknown(guid, c.Now())
		// A pool that has no copies at all does not show that anything was deleted.
		case !isHeld && isListed != isCopied && copied != nil && !repo.Intent.EndsInRemoval():
			slog.Warn("a repo that the pool no longer has is taken off the catalog", "repo", repo.Name, "guid", guid)
			if err := c.Delete(guid); err != nil {
				slog.Error("mend the catalog", "repo", repo.Name, "error", err)
			}
			continue
		case !current || !isCopied:
			// A power cut may take a fork's copy, and must not keep a half-made fork from being removed.
			holding.salvage(&repo, current && !repo.Kind.IsGrand(), c.Now())
		}
		if isHeld {
			repo.Checkpoints = holding.present(repo.Checkpoints)
		}
		c.noteRights(repo)
		repos = append(repos, repo)
	}
	makeDistinct(repos)
	for _, repo := range repos {
		if own := listed[repo.GUID]; !reflect.DeepEqual(repo, own.Repo) || own.Revision < c.revisions[repo.GUID] {
			slog.Warn("a record is rebuilt from the pool", "repo", repo.Name, "guid", repo.GUID)
			if err := c.Put(repo); err != nil { // The repo is served all the same, and its next change is stored whole.
				slog.Error("mend the catalog", "repo", repo.Name, "error", err)
			}
		} else if own.Revision != copied[repo.GUID].Revision {
			c.copy(own)
		}
	}
	return repos, nil
}
