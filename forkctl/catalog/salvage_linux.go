package catalog

import (
	"cmp"
	"log/slog"
	"slices"
	"time"
)

// TrashPeriod is how long a deleted repo can be brought back.
const TrashPeriod = 7 * day

const day = 24 * time.Hour

// Holding is what the pool and the host have of one GUID.
type Holding struct {
	// Whole says that the repo's own image is there, and Size and Changed describe it.
	Whole     bool
	Size      int64
	Changed   time.Time
	Encrypted bool
	// NetworkID is that of the repo's cell, if one runs.
	NetworkID int
	// Checkpoints are the snapshots, with what their files tell.
	Checkpoints []Checkpoint
}

// unknown makes a record for images that have none. They may be production.
func (h Holding) unknown(guid string, now Stamp) Repo {
	repo := Repo{GUID: guid, NetworkID: h.NetworkID, Size: h.Size, Encrypted: h.Encrypted, Created: h.Changed}
	repo.quarantine()
	h.salvage(&repo, true, now)
	return repo
}

// quarantine leaves a repo to the administrators: a grand that nothing starts, under a name that nothing expects.
func (r *Repo) quarantine() {
	r.Name, r.Kind, r.Desired = recoveredName(r.GUID), Grand, Down
	r.Parent, r.ParentGUID, r.Unprepared, r.Expires, r.Egress = "", "", false, time.Time{}, Egress{Limits: r.Egress.Limits}
}

func recoveredName(guid string) string { return "recovered-" + guid }

// salvage takes from a record that may be out of date all that would remove data.
// A deletion stands, since nothing follows one.
func (h Holding) salvage(repo *Repo, intentStands bool, now Stamp) {
	for _, found := range h.Checkpoints {
		if !slices.ContainsFunc(repo.Checkpoints, found.sameID) {
			at := len(repo.Checkpoints) // The others keep their order, whatever their times say.
			for at > 0 && repo.Checkpoints[at-1].Time.After(found.Time) {
				at--
			}
			repo.Checkpoints = slices.Insert(slices.Clip(repo.Checkpoints), at, found)
		}
	}
	if !repo.Trashed.IsZero() && max(time.Since(repo.Trashed), now.Sub(repo.TrashedAt())) > TrashPeriod-day {
		repo.Trashed, repo.TrashedStamp = time.Now().UTC(), now
	}
	switch {
	case intentStands:
	case repo.Intent.makes() && (h.Whole || len(h.Checkpoints) > 0):
		slog.Warn("a repo may be half made, and is kept as a grand", "repo", repo.Name, "as", recoveredName(repo.GUID))
		repo.quarantine()
		repo.Intent = Stopping
	case repo.Intent == Resetting && h.Whole:
		slog.Warn("a reset may have been cut short, and is not finished; repeat it if you want it", "repo", repo.Name, "to", repo.ResetTo)
		repo.Intent, repo.ResetTo = "", ""
	}
}

// present leaves out the checkpoints that were removed, so that no reset goes to one.
func (h Holding) present(checkpoints []Checkpoint) []Checkpoint {
	held := map[string]bool{}
	for _, found := range h.Checkpoints {
		held[found.ID] = true
	}
	return slices.DeleteFunc(slices.Clone(checkpoints), func(c Checkpoint) bool { return !held[c.ID] })
}

func (c Checkpoint) sameID(other Checkpoint) bool { return c.ID == other.ID }

// makeDistinct sorts repos by age. Records of different times can claim one name
// or network id: the younger repo keeps it.
func makeDistinct(repos []Repo) {
	slices.SortStableFunc(repos, func(a, b Repo) int { return a.Created.Compare(b.Created) })
	names, ids := map[string]bool{}, map[int]bool{}
	for i := range slices.Backward(repos) {
		repo := &repos[i]
		if repo.Trashed.IsZero() {
			if names[repo.Name] {
				repo.quarantine()
			}
			names[repo.Name] = true
		}
		if ids[repo.NetworkID] {
			repo.NetworkID = 0
		}
		ids[repo.NetworkID] = true
	}
	free := 1
	for i := range repos {
		repo := &repos[i]
		for ; repo.NetworkID == 0; free++ {
			if !ids[free] {
				repo.NetworkID = free
			}
		}
		repo.LineageID = cmp.Or(repo.LineageID, repo.NetworkID)
	}
}
