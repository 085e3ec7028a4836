package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"

	"bulkhead/forkctl"
	"bulkhead/internal/api"
	"bulkhead/internal/fault"
	"bulkhead/secretsfs"
)

// maxSecretInput has room for three values in base64.
const maxSecretInput = 5 * api.MaxSecretSize

func listSecrets(_ context.Context, r *request, _ api.Named) ([]api.Secret, error) {
	state, err := r.repo.Secrets.Load()
	secrets := []api.Secret{}
	for _, key := range slices.Sorted(maps.Keys(state.Secrets)) {
		secrets = append(secrets, describeSecret(r.repo, state, key))
	}
	return secrets, err
}

func getSecret(_ context.Context, r *request, p api.SecretKey) (api.Secret, error) {
	state, err := r.repo.Secrets.Load()
	if err != nil {
		return api.Secret{}, err
	}
	if _, found := state.Secrets[p.Key]; !found {
		return api.Secret{}, forkctl.NoSuchSecret(p.Name, p.Key)
	}
	return describeSecret(r.repo, state, p.Key), nil
}

func describeSecret(repo *forkctl.Repo, state secretsfs.State, key string) api.Secret {
	secret := state.Secrets[key]
	described := api.Secret{Key: key, Mode: string(secret.Mode), Updated: secret.Updated, Digest: repo.Secrets.Digest(state, key), Forks: "stand-in"}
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
		return nil, fault.Errorf(fault.Usage, "the call's input does not hold the values that its parameters announce")
	}
	state, err := r.repo.Secrets.Load()
	w.before = state.Secrets[p.Key]
	return w, err
}

func setSecret(ctx context.Context, r *request, p api.SecretSetParams) (api.SecretChange, error) {
	w, err := readSecretWrite(r, p)
	if err != nil {
		return api.SecretChange{}, err
	}
	update := forkctl.SecretUpdate{Key: p.Key, Mode: secretsfs.Delivery(p.Mode), Value: (*forkctl.SecretInput)(w.input.Value), Hosts: p.ForHost}
	if p.ChoosesForForks() {
		update.ForForks = &forkctl.ForkChoice{Value: (*forkctl.SecretInput)(w.input.ForkValue), Random: p.ForkRandom, Empty: p.ForkEmpty, Inherit: p.ForkInherit}
	}
	return w.result(ctx, r.repo.Secrets.Set(ctx, r.job, update, w.claim()))
}

func unsetSecret(ctx context.Context, r *request, p api.SecretClaim) (api.SecretChange, error) {
	w, err := readSecretWrite(r, api.SecretSetParams{SecretClaim: p})
	if err != nil {
		return api.SecretChange{}, err
	}
	return w.result(ctx, r.repo.Secrets.Unset(ctx, r.job, p.Key, w.claim()))
}

func (w *secretWrite) claim() secretsfs.Precondition {
	claim := secretsfs.Precondition{Rotate: w.RotateSecret}
	if w.input.Current != nil {
		claim.Current = new((*forkctl.SecretInput)(w.input.Current).As(w.before.Mode))
	}
	return claim
}

func (w *secretWrite) result(ctx context.Context, err error) (api.SecretChange, error) {
	change := api.SecretChange{Name: w.Name, Key: w.Key, Restart: []string{}}
	if err != nil {
		return change, w.explain(err)
	}
	state, err := w.repo.Secrets.Load()
	if _, exists := state.Secrets[w.Key]; exists {
		change.Digest = w.repo.Secrets.Digest(state, w.Key)
	}
	if w.input.Value != nil || change.Digest == "" {
		users, listErr := w.repo.Secrets.UsersOf(ctx, w.Key)
		change.Restart, err = append(change.Restart, users...), errors.Join(err, listErr)
	}
	if err != nil {
		w.Warn("the containers that need a restart are not known: " + err.Error())
	}
	return change, nil
}
