package daemon

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"bulkhead/forkctl"
	"bulkhead/internal/api"
	"bulkhead/secretsfs"
)

// maxSecretInput has room for three values in base64.
const maxSecretInput = 5 * api.MaxSecretSize

func listSecrets(_ context.Context, r *request, _ api.Named) ([]api.Secret, error) {
	state, err := r.repo.Secrets()
	secrets := []api.Secret{}
	for _, key := range slices.Sorted(maps.Keys(state.Secrets)) {
		secrets = append(secrets, describeSecret(r.repo, state, key))
	}
	return secrets, err
}

func getSecret(_ context.Context, r *request, p api.SecretKey) (api.Secret, error) {
	state, err := r.repo.Secrets()
	if err != nil {
		return api.Secret{}, err
	}
	if _, found := state.Secrets[p.Key]; !found {
		return api.Secret{}, noSuchSecret(p)
	}
	return describeSecret(r.repo, state, p.Key), nil
}

func describeSecret(repo *forkctl.Repo, state secretsfs.State, key string) api.Secret {
	secret := state.Secrets[key]
	described := api.Secret{Key: key, Mode: string(secret.Mode), Updated: secret.Updated, Digest: repo.SecretDigest(state, key), Forks: "stand-in"}
	described.Hosts, described.ForkHosts = secret.Hosts, secret.ForkHosts
	switch {
	case secret.ForkRandom:
		described.Forks = "random"
	case len(secret.ForkValue) > 0:
		described.Forks = "value"
	case secret.ForkEmpty, len(secret.Hosts) > 0:
		described.Forks = "empty"
	case secret.ForkInherit:
		described.Forks = "inherit"
	}
	return described
}

// secretWrite is one call of set or unset.
type secretWrite struct {
	*request
	api.SecretSetParams
	input api.SecretInput
	// before is the entry as the call found it, or nothing.
	before secretsfs.Secret
}

func readSecretWrite(r *request, p api.SecretSetParams) (*secretWrite, error) {
	w := &secretWrite{request: r, SecretSetParams: p}
	// The decoder's own error may quote a value.
	if json.NewDecoder(io.LimitReader(r.Stdin, maxSecretInput)).Decode(&w.input) != nil || p.HasForkValue != (w.input.ForkValue != nil) {
		return nil, api.Errorf(api.CodeUsage, "the call's input does not hold the values that its parameters announce")
	}
	state, err := r.repo.Secrets()
	w.before = state.Secrets[p.Key]
	return w, err
}

func setSecret(ctx context.Context, r *request, p api.SecretSetParams) (api.SecretChange, error) {
	w, err := readSecretWrite(r, p)
	if err != nil {
		return api.SecretChange{}, err
	}
	claim := w.claim()
	if w.input.Value == nil && claim.Current == nil {
		claim.Rotate = true // The value stays, so there is nothing to know of it.
	}
	return w.apply(ctx, claim, func(state *secretsfs.State) error {
		secret, found := state.Secrets[p.Key]
		if !found && w.input.Value == nil {
			if !p.HasForkValue || len(p.ForHost) == 0 {
				return noSuchSecret(p.SecretKey)
			}
			secret = secretsfs.Secret{Mode: cmp.Or(secretsfs.Delivery(p.Mode), secretsfs.AsEnv), Updated: time.Now().UTC()}
		}
		if w.input.Value != nil {
			if err := r.repo.RefuseStandIn(w.input.Value.Bytes); err != nil {
				return err
			}
			secret.Mode = cmp.Or(secretsfs.Delivery(p.Mode), state.Modes()[p.Key], secretsfs.AsEnv)
			secret.Value, secret.Updated = valueFor(secret.Mode, w.input.Value), time.Now().UTC()
		} else if p.Mode != "" && p.Mode != string(secret.Mode) {
			return api.Errorf(api.CodeUsage, "the mode of %s changes only with its value", p.Key).Try("Add --value")
		}
		if p.ChoosesForForks() {
			secret.ForkValue, secret.ForkRandom = valueFor(secret.Mode, w.input.ForkValue), p.ForkRandom
			secret.ForkEmpty, secret.ForkInherit = p.ForkEmpty, p.ForkInherit && !p.ForkEmpty && !p.ForkRandom && !p.HasForkValue
		}
		if err := w.scope(&secret); err != nil {
			return err
		}
		if err := w.checkSoleSecretOfItsHosts(*state, secret); err != nil {
			return err
		}
		state.Secrets[p.Key] = secret
		return state.CheckForkValues(r.repo.Record().Kind.IsGrand())
	})
}

func unsetSecret(ctx context.Context, r *request, p api.SecretClaim) (api.SecretChange, error) {
	w, err := readSecretWrite(r, api.SecretSetParams{SecretClaim: p})
	if err != nil {
		return api.SecretChange{}, err
	}
	if w.before.Mode == "" {
		return api.SecretChange{}, noSuchSecret(p.SecretKey)
	}
	return w.apply(ctx, w.claim(), func(state *secretsfs.State) error {
		delete(state.Secrets, p.Key)
		return nil
	})
}

func (w *secretWrite) claim() secretsfs.Precondition {
	claim := secretsfs.Precondition{Rotate: w.RotateSecret}
	if w.input.Current != nil {
		claim.Current = new(valueFor(w.before.Mode, w.input.Current))
	}
	return claim
}

func (w *secretWrite) apply(ctx context.Context, claim secretsfs.Precondition, edit func(*secretsfs.State) error) (api.SecretChange, error) {
	change := api.SecretChange{Name: w.Name, Key: w.Key, Restart: []string{}}
	if err := w.repo.ChangeSecret(ctx, w.job, w.Key, claim, edit); err != nil {
		return change, w.explain(err)
	}
	state, err := w.repo.Secrets()
	if _, exists := state.Secrets[w.Key]; exists {
		change.Digest = w.repo.SecretDigest(state, w.Key)
	}
	if w.input.Value != nil || change.Digest == "" {
		users, listErr := w.repo.UsersOfSecret(ctx, w.Key)
		change.Restart, err = append(change.Restart, users...), errors.Join(err, listErr)
	}
	if err != nil {
		w.Warn("the containers that need a restart are not known: " + err.Error())
	}
	return change, nil
}

// valueFor drops what `echo` or an editor puts around an env value of one line.
func valueFor(mode secretsfs.Delivery, given *api.SecretValue) secretsfs.Value {
	if given == nil {
		return nil
	}
	if !given.Piped || mode != secretsfs.AsEnv {
		return given.Bytes
	}
	text := bytes.TrimPrefix(given.Bytes, []byte("\uFEFF"))
	if line, rest, ended := bytes.Cut(text, []byte("\n")); ended && len(rest) == 0 {
		return bytes.TrimSuffix(line, []byte("\r"))
	}
	return text
}
