package daemon

import (
	"errors"
	"os/exec"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"golang.org/x/sys/unix"

	"bulkhead/forkctl"
	"bulkhead/forkctl/stack"
	"bulkhead/forkctl/volume"
	"bulkhead/internal/api"
)

// explain gives a failure its code and its remedies. repo is the call's subject.
func explain(err error, repo string) *api.Error {
	if known, ok := errors.AsType[*api.Error](err); ok {
		return known
	}
	if known := explainEgress(err); known != nil {
		return known
	}
	if about, ok := errors.AsType[*forkctl.RepoError](err); ok {
		repo = about.Name
	}
	as := func(code api.Code) *api.Error {
		return api.Errorf(code, "%s", strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	if aboutKeys := explainKeys(err, as); aboutKeys != nil {
		return aboutKeys
	}
	hook, hookFailed := errors.AsType[*forkctl.HookError](err)
	container, containerFailed := errors.AsType[*stack.NotReadyError](err)
	_, portFailed := errors.AsType[*forkctl.PortError](err)

	switch {
	case errors.Is(err, api.ErrCancelled):
		return api.Errorf(api.CodeCancelled, "cancelled")
	case errors.Is(err, forkctl.ErrShuttingDown):
		return api.Errorf(api.CodeUnreachable, "%v", forkctl.ErrShuttingDown).Try("Run the command again in a moment")
	case errors.Is(err, forkctl.ErrNoWayBack) && !errors.Is(err, forkctl.ErrBusy):
		return as(api.CodePoolFull).Try(forkctl.HowToFreeSpace)
	case errors.Is(err, forkctl.ErrNoCheckpoint):
		return as(api.CodeNotFound).Try("See which there are", "bulkhead", "repo", "checkpoints", "--name", repo)
	case errors.Is(err, forkctl.ErrTooManyCheckpoints):
		return as(api.CodeFailed).Try("Remove some with `bulkhead repo forget`; to see them", "bulkhead", "repo", "checkpoints", "--name", repo)
	case errors.Is(err, forkctl.ErrTooManyForks):
		return as(api.CodeFailed).Try("Delete some, or raise forks.count in config.toml", "bulkhead", "repo", "list")
	case errors.Is(err, volume.ErrNoQuotas):
		return as(api.CodePoolFull).Try("Unmount forks with `bulkhead repo down --unmount`, or delete them", "bulkhead", "repo", "list").
			Try("Or use a btrfs pool with simple quotas (Linux 6.7), or accept the risk with forks.overcommit in config.toml")
	case errors.Is(err, forkctl.ErrShared), errors.Is(err, forkctl.ErrPrivate):
		return as(api.CodeDenied).Try("Work in a fork of your own, which --tag makes")
	case errors.Is(err, forkctl.ErrBadName):
		return as(api.CodeUsage).Try("Use up to 63 lower-case letters, digits, dots, dashes and underscores, starting with a letter or digit")
	case errors.Is(err, forkctl.ErrBadGrant):
		return as(api.CodeUsage).Try("Grant a grand the absolute path of a folder or file that only its containers use")
	case errors.Is(err, volume.ErrBadSize):
		return as(api.CodeUsage).Try("Give another --size")
	case errors.Is(err, forkctl.ErrNotFound):
		return as(api.CodeNotFound).Try("See which repos there are", "bulkhead", "repo", "list")
	case errors.Is(err, forkctl.ErrExists):
		return as(api.CodeExists).Try("Pick another name, or look at this one", "bulkhead", "repo", "status", "--name", repo)
	case errors.Is(err, volume.ErrBusy) && repo == "":
		return as(api.CodeBusy).Try("Run the command again")
	case errors.Is(err, forkctl.ErrBusy), errors.Is(err, forkctl.ErrInterrupted), errors.Is(err, volume.ErrBusy):
		return as(api.CodeBusy).Try("See what it is doing, then try again", "bulkhead", "repo", "status", "--name", repo)
	case errors.Is(err, forkctl.ErrRunning):
		return as(api.CodeFailed).Try("Stop it first", "bulkhead", "repo", "down", "--name", repo)
	case errors.Is(err, volume.ErrPoolFull), errors.Is(err, forkctl.ErrTooManyRepos):
		return as(api.CodePoolFull).Try("Delete forks that you no longer need, or give the pool more space", "bulkhead", "repo", "list")
	case errors.Is(err, volume.ErrNeedsCheck):
		return as(api.CodeFailed).Try("Stop and unmount it; it is checked when it next starts", "bulkhead", "repo", "down", "--name", repo, "--unmount")
	case errors.Is(err, unix.ENOSPC):
		return as(api.CodeFailed).Try("Free space on the host's disk, if that is full", "df", "-h").
			Try("A repo holds no more than its --size, which `bulkhead repo resize` raises")
	case errors.Is(err, volume.ErrNoDMCrypt):
		return api.Errorf(api.CodeUnsupported, "the repo cannot be encrypted: %v", err).
			Try("Load the kernel's module", "modprobe", "dm-crypt").
			Try("Or add --no-encrypt to make an unencrypted repo")
	case errors.Is(err, volume.ErrCannotClone):
		return as(api.CodeUnsupported).Try("Set pool.dir in config.toml to a folder on btrfs or XFS, or leave it out for the embedded pool")
	case hookFailed && hook.Hook == "fork":
		return as(api.CodeFailed).Try("Nobody gets into a fork until its fork() succeeds; fix it in the parent's hook file")
	case hookFailed:
		return as(api.CodeFailed).Try("Fix the compose file or hook in the repo's sandbox", "bulkhead", "term", "connect", "-r", repo)
	case containerFailed:
		return as(api.CodeFailed).Try("Read its log", "bulkhead", "term", "connect", "-r", repo, "-c", shellescape.QuoteCommand([]string{"docker", "logs", container.Container}))
	case portFailed:
		return as(api.CodeFailed).Try("See what has the port", "ss", "-lntup")
	case errors.Is(err, exec.ErrNotFound):
		return as(api.CodeUnsupported).Try("See what this host lacks", "bulkhead", "doctor")
	default:
		return as(api.CodeFailed).Try("Check the host", "bulkhead", "doctor")
	}
}
