package forkctl

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"bulkhead/egress"
	"bulkhead/forkctl/scrub"
	"bulkhead/internal/fault"
	"bulkhead/internal/text"
	"bulkhead/secretsfs"
)

const (
	maxHostsOfSecret = 16
	maxMasks         = 1000
)

// SecretInput is a value as a user gave it.
type SecretInput struct {
	Bytes []byte
	Piped bool
}

// As drops what `echo` or an editor puts around an env value of one line. It returns nil for no input.
func (in *SecretInput) As(mode secretsfs.Delivery) secretsfs.Value {
	if in == nil {
		return nil
	}
	if !in.Piped || mode != secretsfs.AsEnv {
		return in.Bytes
	}
	value := text.TrimBOM(in.Bytes)
	if line, rest, ended := bytes.Cut(value, []byte("\n")); ended && len(rest) == 0 {
		return bytes.TrimSuffix(line, []byte("\r"))
	}
	return value
}

// SecretUpdate is a change to one secret. What is empty stays as it is.
type SecretUpdate struct {
	Key   string
	Mode  secretsfs.Delivery
	Value *SecretInput
	// ForForks replaces what forks get in the secret's place.
	ForForks *ForkChoice
	// Hosts are where the gateway may send the values of this update.
	Hosts []string
}

// ForkChoice is what forks get. The zero value is a stand-in.
type ForkChoice struct {
	Value                  *SecretInput
	Random, Empty, Inherit bool
}

// NoSuchSecret is the error for a key that a repo lacks.
func NoSuchSecret(repo, key string) error {
	return fault.Errorf(fault.NotFound, "%s has no secret %s", repo, key).Try("See which it has", "bulkhead", "repo", "secret", "list", "--name", repo)
}

// Set applies an update if the precondition holds.
func (s *Secrets) Set(ctx context.Context, job *Job, update SecretUpdate, claim secretsfs.Precondition) error {
	if update.Value == nil && claim.Current == nil {
		claim.Rotate = true // The value stays, so there is nothing to know of it.
	}
	return s.change(ctx, job, update.Key, claim, func(state *secretsfs.State) error {
		if update.Value != nil {
			if err := s.refuseStandIn(update.Value.Bytes); err != nil {
				return err
			}
		}
		kind := s.repo.Record().Kind
		if err := update.apply(state, s.repo.Name(), kind.IsGrand()); err != nil {
			return err
		}
		return state.CheckForkValues(kind.IsProduction())
	})
}

// Unset removes a secret if the precondition holds.
func (s *Secrets) Unset(ctx context.Context, job *Job, key string, claim secretsfs.Precondition) error {
	if state, err := s.Load(); err != nil || state.Secrets[key].Mode == "" {
		return cmp.Or(err, NoSuchSecret(s.repo.Name(), key))
	}
	return s.change(ctx, job, key, claim, func(state *secretsfs.State) error {
		delete(state.Secrets, key)
		return nil
	})
}

func (u SecretUpdate) hasForkValue() bool { return u.ForForks != nil && u.ForForks.Value != nil }

func (u SecretUpdate) apply(state *secretsfs.State, repo string, isGrand bool) error {
	secret, found := state.Secrets[u.Key]
	switch {
	case u.Value != nil:
		secret.Mode = cmp.Or(u.Mode, state.Modes()[u.Key], secretsfs.AsEnv)
		secret.Value, secret.Updated = u.Value.As(secret.Mode), time.Now().UTC()
	case !found && (!u.hasForkValue() || len(u.Hosts) == 0):
		return NoSuchSecret(repo, u.Key)
	case !found: // It exists only for forks.
		secret = secretsfs.Secret{Mode: cmp.Or(u.Mode, secretsfs.AsEnv), Updated: time.Now().UTC()}
	case u.Mode != "" && u.Mode != secret.Mode:
		return fault.Errorf(fault.Usage, "the mode of %s changes only with its value", u.Key).Try("Add --value")
	}
	if choice := u.ForForks; choice != nil {
		secret.ForkValue, secret.ForkRandom, secret.ForkEmpty = choice.Value.As(secret.Mode), choice.Random, choice.Empty
		secret.ForkInherit = choice.Inherit && !choice.Empty && !choice.Random && choice.Value == nil
	}
	if err := u.scope(&secret, repo, isGrand); err != nil {
		return err
	}
	// A fork's user must not add a decoy. Echoes are scrubbed of every secret for a host, so one
	// that overlaps the beginning of another would leave the rest of that one in the reply.
	for key, other := range state.Secrets {
		if !isGrand && key != u.Key && shareAHost(secret, other) {
			return fault.Errorf(fault.Usage, "%s is for one of those hosts already, and a fork can be given only one secret for each", key).
				Try("Replace or unset that one, or set both on the grand with --fork-value")
		}
	}
	state.Secrets[u.Key] = secret
	return nil
}

func shareAHost(a, b secretsfs.Secret) bool {
	return egress.ShareAHost(slices.Concat(a.Hosts, a.ForkHosts), slices.Concat(b.Hosts, b.ForkHosts))
}

// scope applies Hosts to the values of this update, and to no other: whoever could move a stored value
// to another host could have it sent to their own. A new value without Hosts keeps those of the old one.
func (u SecretUpdate) scope(secret *secretsfs.Secret, repo string, isGrand bool) error {
	if len(secret.ForkValue) == 0 {
		secret.ForkHosts = nil
	}
	hosts, err := ParseHostsOfSecret(u.Hosts)
	switch {
	case err != nil || len(hosts) == 0:
		return err
	case isGrand && !u.hasForkValue():
		return fault.Errorf(fault.Usage, "%s is a grand, which has no gateway, so --for-host applies to what its forks get", repo).
			Try("Add --fork-value - with the key that its forks may use, or set the secret on a fork")
	case u.Value == nil && !u.hasForkValue():
		return fault.Errorf(fault.Usage, "the hosts of %s change only with its value", u.Key).Try("Add --value -")
	case u.Value != nil && !isGrand:
		secret.Hosts = hosts
	}
	if u.hasForkValue() {
		secret.ForkHosts = hosts
	}
	return nil
}

// ParseHostsOfSecret returns the hosts in their canonical form.
func ParseHostsOfSecret(texts []string) (hosts []string, err error) {
	for _, text := range texts {
		rule, err := egress.ParseRule(text)
		if err != nil {
			return nil, err
		}
		if rule.IsSet() || rule.Host == "*" || len(texts) > maxHostsOfSecret || strings.HasPrefix(rule.Host, "*") && strings.Count(rule.Host, ".") < 2 {
			return nil, fault.Errorf(fault.Usage, "a secret is for up to %d hosts or domains, not for a set or for everyone", maxHostsOfSecret).
				Try("Name the provider's own host, as in --for-host api.example.com")
		}
		hosts = append(hosts, rule.String())
	}
	return hosts, nil
}

// Mask adds paths to those that are emptied in forks, or removes them. keepLogs, if set, says whether forks keep containers' logs.
func (s *Secrets) Mask(ctx context.Context, job *Job, paths []string, remove bool, keepLogs *bool) (err error) {
	masks := make([]string, len(paths))
	for i, path := range paths {
		if masks[i], err = scrub.CleanMask(path); err != nil {
			return err
		}
	}
	if !remove {
		if _, err := s.CountMasked(ctx, masks); err != nil { // It would fail every fork.
			return err
		}
	}
	return s.changeSettings(ctx, job, func(state *secretsfs.State) error {
		for _, mask := range masks {
			switch i := slices.Index(state.Masks, mask); {
			case remove && i < 0:
				return fault.Errorf(fault.NotFound, "%q is not on the list", mask).Try("See the list", "bulkhead", "repo", "secret", "mask", "--name", s.repo.Name())
			case remove:
				state.Masks = slices.Delete(state.Masks, i, i+1)
			case len(state.Masks) == maxMasks:
				return fault.Errorf(fault.Usage, "a repo has at most %d masks", maxMasks).Try("Mask a folder, or use a glob")
			case i < 0:
				state.Masks = append(state.Masks, mask)
			}
		}
		state.KeepLogs = *cmp.Or(keepLogs, &state.KeepLogs)
		return nil
	})
}
