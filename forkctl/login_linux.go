package forkctl

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"bulkhead/egress"
	"bulkhead/secretsfs"
)

// SetAgentKeys makes an agent's keys scoped credentials of the fork, in the place of those that an
// earlier agent had for the same hosts. like has what they all share. They outlast the agent's session,
// since the fork may still reach those hosts.
func (r *Repo) SetAgentKeys(ctx context.Context, job *Job, keys map[string]string, like secretsfs.Secret) error {
	err := r.ChangeSecretSettings(ctx, job, func(state *secretsfs.State) error {
		// With two owners of keys for one host, either could learn the other's from how echoes are scrubbed.
		for key, other := range state.Secrets {
			if !egress.ShareAHost(like.Hosts, slices.Concat(other.Hosts, other.ForkHosts)) {
				continue
			}
			if !other.ForAgent {
				return fmt.Errorf("%w: %s has the secret %s for the agent's host already; give the agent its reference in the place of your own key", secretsfs.ErrBadSecret, r.name, key)
			}
			delete(state.Secrets, key)
		}
		for _, key := range slices.Sorted(maps.Keys(keys)) {
			secret := like
			secret.Mode, secret.ForAgent, secret.Value, secret.Updated = secretsfs.AsEnv, true, secretsfs.Value(keys[key]), time.Now().UTC()
			state.Secrets[key] = secret
		}
		return nil
	})
	if err != nil {
		return err
	}
	if l := r.running(); l != nil {
		l.credentials.drop()
	}
	r.reviewEgress()
	return nil
}
