package catalog

import (
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"os"

	"bulkhead/internal/durable"
)

// An old state folder that is put back has an old catalog and old copies, and nothing in it shows its age. So
// each change of a repo's rights is also kept outside that folder, from where Load takes it if it is the later one.

// withRightsOf returns r with what other may reach, and who may enter it.
func (r Repo) withRightsOf(other Repo) Repo {
	r.Grants, r.Withheld, r.Egress, r.Ownership, r.ClosedFor = other.Grants, other.Withheld, other.Egress, other.Ownership, other.ClosedFor
	return r
}

// noteRights reports whether a repo's rights differ from those that it was last given.
func (c *Catalog) noteRights(repo Repo) (changed bool) {
	now, _ := json.Marshal(Repo{}.withRightsOf(repo)) // The whole record has been encoded.
	c.mu.Lock()
	defer c.mu.Unlock()
	before, known := c.rights[repo.GUID]
	c.rights[repo.GUID] = string(now)
	return known && before != string(now)
}

func (c *Catalog) saveRights(e entry) {
	if !c.noteRights(e.Repo) || e.Repo.Intent.EndsInRemoval() {
		return
	}
	stored, err := entry{e.Revision, Repo{GUID: e.Repo.GUID}.withRightsOf(e.Repo)}.encode()
	if err = errors.Join(err, os.MkdirAll(string(c.outside), 0o700)); err == nil {
		err = durable.WriteFile(c.outside.path(e.Repo.GUID), stored, 0o600)
	}
	if err != nil { // The change itself is stored, and a revocation must not fail for this.
		slog.Error("keep a change of rights outside the state folder", "repo", e.Repo.Name, "error", err)
	}
}

// withLatestRights takes the record that Load has chosen.
func (c *Catalog) withLatestRights(repo Repo) Repo {
	saved, err := c.outside.readOne(repo.GUID)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		slog.Warn("the rights that were kept outside the state folder cannot be read", "repo", repo.Name, "error", err)
	}
	if saved.Revision > c.revisions[repo.GUID] {
		c.revisions[repo.GUID] = saved.Revision
		repo = repo.withRightsOf(saved.Repo)
	}
	return repo
}
