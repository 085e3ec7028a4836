package forkctl

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/moby/moby/client"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/running"
	"bulkhead/forkctl/scrub"
	"bulkhead/forkctl/stack"
	"bulkhead/internal/fault"
	"bulkhead/internal/reference"
	"bulkhead/secretsfs"
	"bulkhead/secretsfs/scan"
)

// Secrets is a repo's stored values and the settings that are sealed with them.
type Secrets struct{ repo *Repo }

// Load returns the sealed state. It holds values, and must not leave the daemon.
func (s *Secrets) Load() (secretsfs.State, error) { return s.repo.m.secrets.Load(s.repo.record.GUID) }

// Digest returns the digest of one key of the state.
func (s *Secrets) Digest(state secretsfs.State, key string) string {
	return s.repo.m.secrets.Digest(state, key)
}

// change edits the state if the precondition holds for key, and passes the result on to a running cell.
func (s *Secrets) change(ctx context.Context, job *Job, key string, claim secretsfs.Precondition, edit func(*secretsfs.State) error) error {
	r := s.repo
	return r.operate(ctx, job, func(ctx context.Context) error {
		if r.Record().Kind == catalog.Mirror {
			if state, err := s.Load(); err != nil || state.Withheld[key] != "" {
				return cmp.Or[error](err, fault.Errorf(fault.Usage, "%s gets %s from its grand at each refresh", r.Name(), key).Try("Change it on the grand, and refresh the mirror"))
			}
		}
		if r.record.IsGrand() {
			loses, err := r.m.secrets.WouldLose(r.record.GUID, key, claim, edit)
			if loses {
				err = r.Checkpoints.BeforeSecretChange(ctx, key)
			}
			if err != nil {
				return err
			}
		}
		if err := r.m.secrets.UpdateIf(r.record.GUID, key, claim, edit); err != nil {
			return err
		}
		if err := r.Cell.RedeliverSecrets(); err != nil {
			return fmt.Errorf("the change is stored, and takes effect when %s next starts: %w", r.Name(), err)
		}
		return nil
	})
}

// changeSettings edits what is sealed beside the values.
func (s *Secrets) changeSettings(ctx context.Context, job *Job, edit func(*secretsfs.State) error) error {
	r := s.repo
	return r.operate(ctx, job, func(context.Context) error {
		return r.m.secrets.Update(r.record.GUID, edit)
	})
}

// refuseStandIn keeps a value that was copied out of a fork from becoming production's.
func (s *Secrets) refuseStandIn(value []byte) error {
	r := s.repo
	if !r.record.IsGrand() {
		return nil
	}
	for _, fork := range r.m.ListAll() {
		if record := fork.Record(); record.Kind.IsGrand() || record.LineageID != r.Record().LineageID {
			continue
		}
		state, _ := fork.Secrets.Load() // One that cannot be read must not keep production from rotating a secret.
		if slices.ContainsFunc(state.Drawn(), func(standIn string) bool {
			return len(standIn) >= scan.ShortestNeedle && bytes.Contains(value, []byte(standIn))
		}) {
			return fmt.Errorf("%w: the value holds a stand-in from the fork %s, which its users know; give production a value of its own", secretsfs.ErrBadSecret, fork.Name())
		}
	}
	return nil
}

// Accept lets forks have the findings with these fingerprints, for as long as their values stay the same.
func (s *Secrets) Accept(ctx context.Context, job *Job, fingerprints []string, noOthers bool) error {
	return s.changeSettings(ctx, job, func(state *secretsfs.State) error {
		if noOthers {
			state.Accepted = nil
		}
		state.Accepted = slices.Compact(slices.Sorted(slices.Values(append(state.Accepted, fingerprints...))))
		return nil
	})
}

// CountMasked returns how many files each mask names at present.
func (s *Secrets) CountMasked(ctx context.Context, masks []string) (counts map[string]int, err error) {
	if len(masks) == 0 {
		return nil, nil
	}
	err = s.repo.Checkpoints.ReadPresent(ctx, func(root *os.Root) (err error) {
		counts, err = scrub.CountMasked(ctx, root, masks)
		return err
	})
	return counts, err
}

// SetAgentKeys makes an agent's keys scoped credentials of the fork, in the place of those that an
// earlier agent had for the same hosts. like has what they all share. They outlast the agent's session,
// since the fork may still reach those hosts.
func (s *Secrets) SetAgentKeys(ctx context.Context, job *Job, keys map[string]string, like secretsfs.Secret) error {
	r := s.repo
	err := s.changeSettings(ctx, job, func(state *secretsfs.State) error { return replaceAgentKeys(state.Secrets, keys, like) })
	if err != nil {
		return err
	}
	defer r.Cell.ReviewEgress()
	return r.Cell.RedeliverSecrets()
}

// UsersOf lists the running containers that were given a key's value when they started.
func (s *Secrets) UsersOf(ctx context.Context, key string) ([]string, error) {
	cell := s.repo.Cell.Running()
	if cell == nil {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, running.QueryLimit)
	defer cancel()
	containers, err := cell.Docker.List(ctx, false)
	var users []string
	for _, c := range containers {
		found, err := cell.Docker.ContainerInspect(ctx, c.ID, client.ContainerInspectOptions{})
		if err == nil && found.Container.Config != nil && reference.Names(slices.Concat(found.Container.Config.Env, found.Container.Args), key) {
			users = append(users, stack.Name(c))
		}
	}
	return users, err
}

// envValues returns values that the cell's processes can be given. It first asks a running cell.
func (s *Secrets) envValues() (map[string]string, error) {
	if cell := s.repo.Cell.Running(); cell != nil {
		if values, err := cell.DeliveredEnv(); err == nil {
			return values, nil
		}
	}
	values := map[string]string{}
	state, err := s.Load()
	for key, value := range state.Given() {
		if state.Secrets[key].Mode == secretsfs.AsEnv {
			values[key] = string(value)
		}
	}
	return values, err
}
