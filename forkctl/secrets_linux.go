package forkctl

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"

	"github.com/moby/moby/client"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/hooks"
	"bulkhead/forkctl/stack"
	"bulkhead/internal/reference"
	"bulkhead/isolate"
	"bulkhead/secretsfs"
)

// Secrets returns the repo's sealed state. It holds values, and must not leave the daemon.
func (r *Repo) Secrets() (secretsfs.State, error) { return r.m.secrets.Load(r.guid) }

// SecretDigest returns the digest of one key of the repo's state.
func (r *Repo) SecretDigest(state secretsfs.State, key string) string {
	return r.m.secrets.Digest(state, key)
}

// ChangeSecret edits the state if the precondition holds for key, and passes the result on to a running cell.
func (r *Repo) ChangeSecret(ctx context.Context, job *Job, key string, claim secretsfs.Precondition, edit func(*secretsfs.State) error) error {
	return r.operate(ctx, job, func(ctx context.Context) error {
		if err := r.whole(); err != nil {
			return err
		}
		if err := r.keepWayBack(ctx, key, claim, edit); err != nil {
			return err
		}
		if err := r.m.secrets.UpdateIf(r.guid, key, claim, edit); err != nil {
			return err
		}
		if err := r.redeliverSecrets(); err != nil {
			return fmt.Errorf("the change is stored, and takes effect when %s next starts: %w", r.name, err)
		}
		return nil
	})
}

// keepWayBack checkpoints a grand that is about to lose a value, which may be the only key to its data.
func (r *Repo) keepWayBack(ctx context.Context, key string, claim secretsfs.Precondition, edit func(*secretsfs.State) error) error {
	if !r.Record().Kind.IsGrand() {
		return nil
	}
	if loses, err := r.m.secrets.WouldLose(r.guid, key, claim, edit); !loses {
		return err
	}
	r.history.Lock()
	defer r.history.Unlock()
	_, err := r.safeguard(ctx, catalog.Replaced, "before a change to the secret "+key)
	return err
}

// deliverSecrets must come before any of the cell's containers starts.
func (r *Repo) deliverSecrets(cell *isolate.Cell) error {
	state, err := r.Secrets()
	if err != nil {
		return err
	}
	tmpfs, err := cell.OpenSecrets()
	if err != nil {
		return err
	}
	defer tmpfs.Close()
	return state.Deliver(tmpfs)
}

func (r *Repo) redeliverSecrets() error {
	if l := r.running(); l != nil {
		l.credentials.drop()
		if err := r.deliverSecrets(l.cell); !errors.Is(err, isolate.ErrNoCell) {
			return err
		}
	}
	return nil
}

// catchUpSecrets is for an adopted cell, whose daemon may have died between storing a change and delivering it.
func (r *Repo) catchUpSecrets() {
	if err := r.redeliverSecrets(); err != nil {
		slog.Warn("the cell keeps the secrets that it has", "repo", r.name, "error", err)
	}
}

// SecretVariables returns what compose is to interpolate for each key: a reference, or the bind source of a file.
func SecretVariables(state secretsfs.State, prefix string) map[string]string {
	variables := map[string]string{}
	for key, mode := range state.Modes() {
		variables[prefix+key] = reference.To(key)
		if mode == secretsfs.AsFile {
			variables[prefix+key] = reference.File(key)
		}
	}
	return variables
}

// offerSecrets tells a sandbox the names of the secrets.
func (r *Repo) offerSecrets(spec *isolate.SandboxSpec) error {
	state, err := r.Secrets()
	for _, prefix := range hooks.EnvPrefixes {
		for name, value := range SecretVariables(state, prefix+"SECRET_") {
			spec.Env = append(spec.Env, name+"="+value)
			if _, isFile := reference.FileKey(value); isFile {
				spec.Placeholders = append(spec.Placeholders, value) // Or compose warns that it is missing.
			}
		}
	}
	return err
}

// secretBind also takes the path that repos written for Rediacc use. Its number is a network id, which changes in a fork.
var secretBind = regexp.MustCompile(`^(?:/var)?/run/(?:secrets|(?:bulkhead|rediacc)/secrets/\d+)/(\w+)$`)

func secretOfBind(source string) (key string, ok bool) {
	if found := secretBind.FindStringSubmatch(source); found != nil {
		return found[1], true
	}
	return "", false
}

// resolveSecretFile refuses the bind of a file secret that the repo does not have.
func (r *Repo) resolveSecretFile(key string) (string, error) {
	state, err := r.Secrets()
	if err == nil && state.Modes()[key] != secretsfs.AsFile {
		err = fmt.Errorf("%s has no file secret %s; store one with: bulkhead repo secret set --name %[1]s --key %[2]s --mode file --value - --rotate-secret", r.name, key)
	}
	return reference.File(key), err
}

// UsersOfSecret lists the running containers that were given a key's value when they started.
func (r *Repo) UsersOfSecret(ctx context.Context, key string) ([]string, error) {
	l := r.running()
	if l == nil {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, queryLimit)
	defer cancel()
	containers, err := l.stack.List(ctx, false)
	var users []string
	for _, c := range containers {
		found, err := l.stack.ContainerInspect(ctx, c.ID, client.ContainerInspectOptions{})
		if err == nil && found.Container.Config != nil && reference.Names(slices.Concat(found.Container.Config.Env, found.Container.Args), key) {
			users = append(users, stack.Name(c))
		}
	}
	return users, err
}
