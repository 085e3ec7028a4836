package daemon

import (
	"context"
	"time"

	"bulkhead/forkctl"
	"bulkhead/internal/api"
	"bulkhead/internal/fault"
)

const (
	spaceInterval = 10 * time.Second
	// spaceRepeat is how often a shortage that lasts, or comes and goes, is announced.
	spaceRepeat = 6 * time.Hour
)

// announceSpace tells the webhook of a shortage, and of each checkpoint or fork that was removed for space.
func (d *daemon) announceSpace(ctx context.Context) {
	everything := func(string) bool { return true }
	var announced time.Time
	known := map[string]bool{}
	for tick := time.Tick(spaceInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		if shortage := d.repos.Shortage(); shortage != nil && time.Since(announced) > spaceRepeat {
			announced = time.Now()
			d.webhook.Send("Warning: "+shortage.Text(everything), nil)
		}
		current := map[string]bool{}
		for _, loss := range lossesForSpace(d.repos.List(), everything) {
			if current[loss] = true; !known[loss] {
				d.webhook.Send("Warning: "+loss, nil)
			}
		}
		known = current
	}
}

// announceFailure is for the work that runs on a timer, whose output nobody reads. The error's
// text stays out of the chat, since it may name files or a store's address.
func (d *daemon) announceFailure(operation string, repo *forkctl.Repo, failure *fault.Error) {
	what := map[string]string{api.RepoBackup.Name: "a backup", api.BackupVerify.Name: "a check of the backup"}[operation]
	if what != "" && repo != nil && failure.Code != fault.Cancelled {
		d.webhook.Send("Warning: "+what+" of "+repo.Name()+" has failed ("+string(failure.Code)+")\nSee: bulkhead repo status "+repo.Name(), nil)
	}
}
