package forkctl

import (
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"time"

	"bulkhead/egress"
	"bulkhead/secretsfs"
)

// replaceAgentKeys removes the earlier agents' keys that have one of the new names or hosts. With two owners of
// keys for one host, either could learn the other's from how echoes are scrubbed. A host that only an earlier
// key had is still allowed, so it keeps a key of no value, and goes on refusing any other.
func replaceAgentKeys(secrets map[string]secretsfs.Secret, keys map[string]string, like secretsfs.Secret) error {
	for key, other := range maps.Clone(secrets) {
		if _, sameName := keys[key]; !sameName && !shareAHost(like, other) {
			continue
		}
		if !other.ForAgent {
			return fmt.Errorf("%w: the fork has the secret %s for the agent's host already; give the agent its reference in the place of your own key", secretsfs.ErrBadSecret, key)
		}
		delete(secrets, key)
		other.Hosts = slices.DeleteFunc(slices.Clone(other.Hosts), func(host string) bool { return egress.ShareAHost([]string{host}, like.Hosts) })
		if other.Value = secretsfs.Value(rand.Text()); other.Exclusive && len(other.Hosts) > 0 {
			secrets["AGENT_EARLIER_"+rand.Text()[:8]] = other
		}
	}
	for key, value := range keys {
		secret := like
		secret.Mode, secret.ForAgent, secret.Value, secret.Updated = secretsfs.AsEnv, true, secretsfs.Value(value), time.Now().UTC()
		secrets[key] = secret
	}
	return nil
}
