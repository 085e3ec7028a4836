package gitfetch

import (
	"context"
	"fmt"
	"strings"

	"bulkhead/forkctl/review"
	"bulkhead/internal/fault"
)

// The failures that the user can mend.
var (
	ErrNoCheckout  = fault.New(fault.Usage, "this folder is not in a git checkout").Try("Run the command in your checkout of the project")
	ErrBadBranch   = fault.New(fault.Usage, "is not a valid name for a branch").Try("Give another with --branch")
	ErrBranchTaken = fault.New(fault.Exists, "cannot be moved").Try("Name another with --branch")
)

// Branch is where a fetch puts its result.
type Branch struct {
	checkout git
	name     string
	// prefix is the way from the checkout's top to the folder that the user is in.
	prefix string
}

// OpenBranch checks the folder and the name. The branch need not exist.
func OpenBranch(ctx context.Context, dir, name string) (b Branch, err error) {
	b = Branch{checkout: git{ctx: ctx, dir: dir, env: []string{"GIT_NO_REPLACE_OBJECTS=1"}}, name: name}
	top, err := b.checkout.run("rev-parse", "--show-toplevel")
	if err != nil {
		return b, fmt.Errorf("%w (%w)", ErrNoCheckout, err)
	}
	if strings.HasPrefix(name, "-") || name == "HEAD" || !b.checkout.succeeds("check-ref-format", b.ref()) {
		return b, fmt.Errorf("%q %w", name, ErrBadBranch)
	}
	b.prefix, err = b.checkout.run("rev-parse", "--show-prefix")
	b.checkout.dir = top
	return b, err
}

func (b Branch) ref() string { return "refs/heads/" + b.name }

// tip returns "" if there is no such branch.
func (b Branch) tip() string {
	id, _ := b.checkout.run("rev-parse", "--verify", "--quiet", b.ref())
	return id
}

// move drops no commit but those that an earlier fetch of the same fork put there, which the reflog tells.
func (b Branch) move(to, guid string) error {
	from, message := b.tip(), "bulkhead repo fetch "+guid
	if from == to {
		return nil
	}
	if from != "" {
		if where, _ := b.checkout.run("for-each-ref", "--format=%(worktreepath)", b.ref()); where != "" {
			return fmt.Errorf("the branch %s %w: it is checked out in %s", b.name, ErrBranchTaken, review.Quote(where))
		}
		last, _ := b.checkout.run("log", "--walk-reflogs", "-1", "--no-show-signature", "--format=%gs", b.ref(), "--")
		if last != message && !b.checkout.succeeds("merge-base", "--is-ancestor", from, to) {
			return fmt.Errorf("the branch %s %w: it has commits that are not from this fork", b.name, ErrBranchTaken)
		}
	}
	_, err := b.checkout.run("update-ref", "--create-reflog", "-m", message, b.ref(), to, from)
	return err
}
