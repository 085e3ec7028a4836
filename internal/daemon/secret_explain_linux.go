package daemon

import (
	"errors"
	"slices"

	"bulkhead/internal/api"
	"bulkhead/internal/fault"
	"bulkhead/secretsfs"
)

// codePrecondition is a write to a secret that did not show what it replaces.
const codePrecondition fault.Code = "precondition_failed"

// explain gives a failed write the commands that would work. They ask for the values, and so hold none.
func (w *secretWrite) explain(err error) error {
	if errors.Is(err, secretsfs.ErrBadSecret) {
		return fault.Errorf(fault.Usage, "%v", err).Try("See how it is used", "bulkhead", "repo", "secret", "set", "--help")
	}
	unmet := []error{secretsfs.ErrUnconditional, secretsfs.ErrSecretExists, secretsfs.ErrNoSecret, secretsfs.ErrWrongCurrent, secretsfs.ErrTooManyGuesses}
	if !slices.ContainsFunc(unmet, func(known error) bool { return errors.Is(err, known) }) {
		return err
	}
	failure := fault.Errorf(codePrecondition, "the secret %s of %s is unchanged: %v", w.Key, w.Name, err)
	if errors.Is(err, secretsfs.ErrNoSecret) || len(w.before.Value) == 0 && errors.Is(err, secretsfs.ErrUnconditional) {
		return failure.Try("Write it for the first time", w.again("--current", "")...)
	}
	knowing := "Go ahead, giving the present value when asked"
	if failure.Retryable = errors.Is(err, secretsfs.ErrTooManyGuesses); failure.Retryable {
		knowing = "Wait a minute, then give the present value when asked"
	}
	return failure.Try(knowing, w.again("--current", "-")...).Try("Go ahead without it, which is audited as a rotation", w.again("--rotate-secret")...)
}

// again is the call's command with another precondition.
func (w *secretWrite) again(precondition ...string) []string {
	if w.Operation == api.SecretUnset.Name {
		return append([]string{"bulkhead", "repo", "secret", "unset", "--name", w.Name, "--key", w.Key}, precondition...)
	}
	command := []string{"bulkhead", "repo", "secret", "set", "--name", w.Name, "--key", w.Key}
	if w.Mode != "" {
		command = append(command, "--mode", w.Mode)
	}
	if w.input.Value != nil {
		command = append(command, "--value", "-")
	}
	for _, host := range w.ForHost {
		command = append(command, "--for-host", host)
	}
	switch {
	case w.HasForkValue:
		command = append(command, "--fork-value", "-")
	case w.ForkRandom:
		command = append(command, "--fork-random")
	case w.ForkStandIn:
		command = append(command, "--fork-stand-in")
	case w.ForkInherit:
		command = append(command, "--fork-inherit")
	case w.ForkEmpty:
		command = append(command, "--fork-empty")
	}
	return append(command, precondition...)
}
