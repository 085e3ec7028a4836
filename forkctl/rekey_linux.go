package forkctl

import (
	"bulkhead/forkctl/rekey"
	"bulkhead/isolate/plan"
)

func (r *Repo) newRekeyer(l *live) (*rekey.Rekeyer, error) {
	state, err := r.Secrets()
	config := rekey.Config{
		Docker: l.stack, Hold: l.cell.Hold,
		Folders: map[string]string{plan.DataRoot: r.inImage(dataDir), plan.WorkingDir: r.inImage(workingDir)},
	}
	for _, s := range state.StandIns {
		config.Credentials = append(config.Credentials, rekey.Credential{Key: s.Key + s.Name, Real: s.Real, StandIn: s.Value})
	}
	return rekey.New(config), err
}
