package daemon

import (
	"fmt"

	"bulkhead/forkctl"
)

func (r *request) sees(repo string) bool {
	return r.caller.Sees(repo) && (r.caller.ConfinedTo == "" || r.caller.ConfinedTo == repo)
}

// warnAboutSpace says that space is short, and what these repos have lately lost for it.
func (r *request) warnAboutSpace(shortage *forkctl.Shortage, repos ...*forkctl.Repo) {
	if shortage != nil {
		r.Warn(shortage.Text(r.sees))
	}
	for _, loss := range lossesForSpace(repos, r.sees) {
		r.Warn(loss)
	}
}

func lossesForSpace(repos []*forkctl.Repo, sees func(repo string) bool) (losses []string) {
	for _, repo := range repos {
		for _, gone := range repo.Checkpoints.Reclaimed() {
			if c := gone.Checkpoint; c.ID != "" {
				losses = append(losses, fmt.Sprintf("checkpoint %s of %s (%s) was removed early to save space", c.ID, repo.Name(), c.Reason))
			} else if sees(gone.Fork) {
				losses = append(losses, "the fork "+gone.Fork+" was destroyed to make room for production")
			}
		}
	}
	return losses
}
