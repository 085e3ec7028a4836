package daemon

import (
	"slices"
	"strings"

	"bulkhead/egress"
	"bulkhead/internal/api"
	"bulkhead/secretsfs"
)

const maxHostsOfSecret = 16

// scope applies --for-host to the values of this call, and to no other: whoever
// could move a stored value to another host could have it sent to their own.
// A new value without the flag keeps the hosts of the old one.
func (w *secretWrite) scope(secret *secretsfs.Secret) error {
	if len(secret.ForkValue) == 0 {
		secret.ForkHosts = nil
	}
	if len(w.ForHost) == 0 {
		return nil
	}
	hosts, err := parseHostsOfSecret(w.ForHost)
	switch isGrand := w.repo.Record().Kind.IsGrand(); {
	case err != nil:
		return err
	case isGrand && !w.HasForkValue:
		return api.Errorf(api.CodeUsage, "%s is a grand, which has no gateway, so --for-host applies to what its forks get", w.Name).
			Try("Add --fork-value - with the key that its forks may use, or set the secret on a fork")
	case w.input.Value == nil && !w.HasForkValue:
		return api.Errorf(api.CodeUsage, "the hosts of %s change only with its value", w.Key).Try("Add --value -")
	case w.input.Value != nil && !isGrand:
		secret.Hosts = hosts
	}
	if w.HasForkValue {
		secret.ForkHosts = hosts
	}
	return nil
}

func parseHostsOfSecret(texts []string) (hosts []string, err error) {
	for _, text := range texts {
		rule, err := egress.ParseRule(text)
		if err != nil {
			return nil, err
		}
		if rule.IsSet() || rule.Host == "*" || len(texts) > maxHostsOfSecret || strings.HasPrefix(rule.Host, "*") && strings.Count(rule.Host, ".") < 2 {
			return nil, api.Errorf(api.CodeUsage, "a secret is for up to %d hosts or domains, not for a set or for everyone", maxHostsOfSecret).
				Try("Name the provider's own host, as in --for-host api.example.com")
		}
		hosts = append(hosts, rule.String())
	}
	return hosts, nil
}

// checkSoleSecretOfItsHosts keeps a fork's user from adding a decoy. Echoes are
// scrubbed of every secret for that host, so one that overlaps the beginning
// of another would leave the rest of it in the reply.
func (w *secretWrite) checkSoleSecretOfItsHosts(state secretsfs.State, secret secretsfs.Secret) error {
	if w.repo.Record().Kind.IsGrand() {
		return nil
	}
	for key, other := range state.Secrets {
		if key != w.Key && egress.ShareAHost(slices.Concat(secret.Hosts, secret.ForkHosts), slices.Concat(other.Hosts, other.ForkHosts)) {
			return api.Errorf(api.CodeUsage, "%s is for one of those hosts already, and a fork can be given only one secret for each", key).
				Try("Replace or unset that one, or set both on the grand with --fork-value")
		}
	}
	return nil
}
