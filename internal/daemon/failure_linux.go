package daemon

import (
	"context"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/moby/moby/api/types/container"

	"bulkhead/forkctl"
	"bulkhead/forkctl/stack"
	"bulkhead/internal/api"
	"bulkhead/internal/caller"
	"bulkhead/internal/fault"
	"bulkhead/internal/lazy"
)

var encryptionKeyName = lazy.Regexp(`(?i)CRYPT|FERNET|CIPHER|MASTER_KEY|APP_KEY|SECRET_KEY_BASE|^SECRET_KEY$`)

// mayUseDocker asks policy without a record, since nothing is refused.
func (d *daemon) mayUseDocker(ctx context.Context, identity caller.Identity, repo *forkctl.Repo) bool {
	input := repoInput{Version: inputVersion, TimeNS: time.Now().UnixNano(), Operation: useDocker, Caller: identity, Repo: factsOf(repo), Params: api.None{}}
	return d.policies.of(input.Repo.Name).repo.Decide(ctx, input).Allowed
}

// failuresOf shows logs only to a caller who could read them with Docker.
func (r *request) failuresOf(ctx context.Context, repo *forkctl.Repo, containers []container.Summary) (described []api.Failure) {
	failures := repo.Failures(ctx, containers)
	mayRead := len(failures) > 0 && r.mayUseDocker(ctx, repo)
	for _, failure := range failures {
		if !mayRead {
			failure.Log, failure.Cause = nil, stack.UnknownCause
		}
		described = append(described, api.Failure{
			Container: failure.Container, Problem: failure.Problem, Log: failure.Log,
			Next: fault.Next{Options: remediesFor(failure, repo.Name())},
		})
	}
	return described
}

func remediesFor(failure forkctl.Failure, fork string) (options []fault.Option) {
	try := func(description string, command ...string) {
		options = append(options, fault.Option{Description: description, Run: shellescape.QuoteCommand(command)})
	}
	switch failure.Cause {
	case stack.OutOfMemory:
		try("It ran out of memory. Raise its limit, or that of forks in config.toml")
	case stack.WrongPassword:
		try("A server refuses the fork's stand-in. If it is in the fork and was not re-keyed, set the password in a fork() hook")
	case stack.NoEgress:
		try("It may need a host outside the fork. To see what was blocked", "bulkhead", "egress", "log", "--name", fork)
	case stack.WrongKey, stack.UnknownCause:
		keys := slices.DeleteFunc(slices.Clone(failure.StandIns), func(key string) bool { return !encryptionKeyName.MatchString(key) })
		if len(keys) == 0 && failure.Cause == stack.WrongKey {
			keys = failure.StandIns
		}
		production, _, _ := strings.Cut(fork, ":")
		for _, key := range keys[:min(len(keys), 3)] {
			try("If its data is encrypted with "+key+", an administrator can give new forks the real key",
				"bulkhead", "repo", "secret", "set", "--name", production, "--key", key, "--fork-inherit")
		}
	}
	try("To read its whole log", "bulkhead", "term", "connect", "-r", fork, "-c", shellescape.QuoteCommand([]string{"docker", "logs", failure.Container}))
	return options
}
