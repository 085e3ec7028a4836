package cli

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"bulkhead/forkctl/seed"
	"bulkhead/internal/api"
	"bulkhead/internal/fault"
	"bulkhead/internal/filesync"
	"bulkhead/internal/project"
	"bulkhead/internal/reference"
)

// findHolds decides what the copy of a folder leaves alone, and reports whether there may be anything else to do.
func (t *transfer) findHolds(ctx context.Context) (differs bool, _ error) {
	if err := t.holdWritten(ctx); err != nil {
		return false, err
	}
	// A file that cannot be read may turn out to be one that is left alone, so it neither fails this run nor keeps it
	// from listing deletions.
	var complaints strings.Builder
	changes, err := t.rsync(ctx, &complaints, "--dry-run", "--ignore-errors")
	exited, _ := errors.AsType[*exec.ExitError](err)
	partial := exited != nil && (exited.ExitCode() == 23 || exited.ExitCode() == 24)
	if err != nil && !partial {
		fmt.Fprint(t.stderr, complaints.String())
		return false, rsyncFailure(err)
	}
	if err := errors.Join(t.holdLifted(ctx, changes), t.holdIgnored(ctx, changes)); err != nil {
		return false, err
	}
	return partial || slices.ContainsFunc(changes, func(c filesync.Change) bool { return !t.holds.Covers(c.Path) }), nil
}

func (t *transfer) holdWritten(ctx context.Context) error {
	if t.Push == "" || t.realPath == "" {
		return nil
	}
	target, err := call(ctx, t.session, api.RepoSync, api.SyncParams{Named: api.Named{Name: t.Repo}}, api.Attachments{})
	if err != nil {
		return err
	}
	t.holds.AddWritten(t.realPath, target.Written)
	var candidates []string
	if t.realPath == "." {
		candidates = append(candidates, seed.CopiesDir) // No local folder has the copies.
	}
	// After `compose down` no container tells of its binds, but the compose file does.
	if local, err := project.Inspect(ctx, t.here); err == nil {
		candidates = append(candidates, local.Writable...)
	}
	present, err := t.filterInRepo(ctx, `for file; do [[ ! -e $file ]] || printf '%s\0' "$file"; done`, candidates)
	t.holds.AddWritten(".", present)
	return err
}

// printLifted prints those of its arguments whose values were moved to the secret store: a file that sets
// a variable to a reference, or is one. References in YAML are the user's own.
const printLifted = `find "$@" -maxdepth 0 -type f -size -2049k ! -iname '*.yaml' ! -iname '*.yml' -exec grep -alZE ` +
	`'^([^#]*[=:].*)?` + reference.Prefix + `\w+\` + reference.Suffix + `' {} +`

// holdLifted keeps a push from bringing secrets back into the image, and a pull from replacing the only copy that can be read.
func (t *transfer) holdLifted(ctx context.Context, changes []filesync.Change) error {
	var replaced []string
	for _, change := range changes {
		if !change.IsFolder && change.Kind != filesync.Added {
			replaced = append(replaced, change.Path)
		}
	}
	lifted, err := t.filterInRepo(ctx, printLifted, replaced)
	for _, name := range lifted {
		t.holds.Add(name, filesync.Lifted)
	}
	return err
}

// holdIgnored spares, in a pull, only what would be deleted here.
func (t *transfer) holdIgnored(ctx context.Context, changes []filesync.Change) error {
	if t.Pull != "" {
		changes = slices.DeleteFunc(slices.Clone(changes), func(c filesync.Change) bool { return c.Kind != filesync.Deleted })
	}
	ignored, err := filesync.GitIgnored(ctx, t.here, changes)
	if errors.Is(err, exec.ErrNotFound) {
		return fault.Errorf(fault.Unsupported, "git is not installed here, so what it ignores in %s is unknown", t.here).Try("Install git")
	}
	t.holds.AddIgnored(ignored)
	return err
}

// filterInRepo runs a script on paths in the repo's folder. It prints those that it picks, each with a NUL.
func (t *transfer) filterInRepo(ctx context.Context, script string, names []string) (picked []string, _ error) {
	if len(names) == 0 || t.realPath == "" {
		return nil, nil
	}
	var out strings.Builder
	command := shellescape.QuoteCommand([]string{"cd", t.inRepo}) + " && " + shellescape.QuoteCommand([]string{"xargs", "-0", "bash", "-c", script + " 2>/dev/null; true", "-"})
	input := strings.NewReader("./" + strings.Join(names, "\x00./"))
	exit, err := call(ctx, t.session, api.TermConnect, api.TermParams{Repo: t.Repo, Command: command}, api.Attachments{Stdin: input, Stdout: &out})
	if err == nil && exit.Code != 0 {
		err = fault.Errorf(fault.Failed, "looking at the repo's files failed with code %d", exit.Code).Try("Run the command again")
	}
	for name := range strings.SplitSeq(out.String(), "\x00") {
		if name, found := strings.CutPrefix(name, "./"); found && filepath.IsLocal(name) && name == filepath.ToSlash(filepath.Clean(name)) {
			picked = append(picked, name)
		}
	}
	return picked, err
}
