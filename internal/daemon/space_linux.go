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
	for _, repo := range repos {
		for _, gone := range repo.Reclaimed() {
			if c := gone.Checkpoint; c.ID != "" {
				r.Warn(fmt.Sprintf("checkpoint %s of %s (%s) was removed early to save space", c.ID, repo.Name(), c.Reason))
			} else if r.sees(gone.Fork) {
				r.Warn("the fork " + gone.Fork + " was destroyed to make room for production")
			}
		}
	}
}
