package standalone

import (
	"context"

	"bulkhead/policy"
	"bulkhead/policy/rollout"
)

// keepPolicies loads the policy of every listener, now and whenever one changes.
func (r *runner) keepPolicies() (*rollout.Keeper, error) {
	config := rollout.Config{Load: r.loadPolicies, OPAConfig: r.OPAConfig, Log: r.Log}
	for _, d := range r.frontends {
		config.Paths = append(config.Paths, d.Policies...)
		if d.Preset == tecnativa && r.switches == nil {
			r.switches = tecnativaData(r.Log)
		}
	}
	return rollout.Start(r.ctx, config)
}

func (r *runner) loadPolicies(ctx context.Context, update rollout.Update) (err error) {
	loaded := make([]*policy.Policy, len(r.frontends))
	for i, d := range r.frontends {
		// At start, an empty folder is more likely a wrong path or a missing mount than an intent to have no rules.
		source := policy.Source{Package: policy.Docker, Preset: d.Preset, Paths: d.Policies, MayBeEmpty: r.policies.Load() != nil}
		if d.Preset == tecnativa {
			source.Data = r.switches
		}
		if loaded[i], err = update.Load(ctx, source); err != nil {
			return err
		}
	}
	if old := r.policies.Swap(&loaded); old != nil {
		for i, d := range r.frontends {
			r.Log.Info("in force", "address", d.Addr().String(), "policy", loaded[i].Hash()[:12])
		}
	}
	return nil
}
