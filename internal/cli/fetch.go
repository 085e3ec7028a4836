package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"bulkhead/forkctl/gitfetch"
	"bulkhead/forkctl/review"
	"bulkhead/internal/api"
)

// fetched is the data of `repo fetch`. It has no branch if the fork has changed nothing.
type fetched struct {
	Name   string `json:"name"`
	Branch string `json:"branch,omitempty"`
	gitfetch.Result
}

func repoFetch(s *session) *cobra.Command {
	var branch string
	var asIs []string
	cmd := command[api.Named, fetched]{
		Operation: api.Operation[api.Named, fetched]{Info: api.RepoFetch.Info},
		perform: func(ctx context.Context, fork api.Named) (fetched, error) {
			for i, name := range asIs {
				asIs[i] = review.Unquote(name)
			}
			return s.fetch(ctx, fork, cmp.Or(branch, "bulkhead/"+strings.ReplaceAll(fork.Name, ":", "-")), asIs)
		},
		show: func(w io.Writer, f fetched) {
			if f.Branch == "" {
				fmt.Fprintf(w, "%s has no work to fetch, so no branch was made or moved.\n", f.Name)
				return
			}
			fmt.Fprintf(w, "The work of %s is on the branch %s: commits %d, uncommitted files %d.\n", f.Name, f.Branch, f.Commits, f.Uncommitted)
			fmt.Fprintf(w, "Read it before you check it out: git log -p %.12s..%s\n", f.Base, shellescape.Quote(f.Branch))
		},
	}.cobra(s)
	cmd.Flags().StringVar(&branch, "branch", "", "the branch's `name` (default bulkhead/PARENT-TAG)")
	cmd.Flags().StringArrayVar(&asIs, "as-is", nil, "take this `file` exactly as the fork has it, even with a stand-in; may be repeated")
	return cmd
}

func (s *session) fetch(ctx context.Context, fork api.Named, name string, asIs []string) (result fetched, _ error) {
	branch, err := gitfetch.OpenBranch(ctx, ".", name)
	if err != nil {
		return result, err
	}
	requests, requestsIn := io.Pipe()
	answers, answersIn := io.Pipe()
	with, called := s.attachments(), make(chan error, 1)
	with.Stdin, with.Stdout = requests, answersIn
	go func() {
		_, err := call(ctx, s, api.RepoFetch, fork, with)
		called <- err
		answersIn.CloseWithError(cmp.Or(err, io.ErrUnexpectedEOF))
	}()
	result.Name = fork.Name
	result.Result, err = branch.Fetch(answers, requestsIn, gitfetch.Options{Fork: fork.Name, AsIs: asIs, Progress: s.progress, Warn: s.warn})
	requests.Close()
	answers.Close()
	callErr := <-called
	if result.Commit != "" {
		result.Branch = name
	}
	if err != nil { // It is the call's own error if that came first.
		return result, err
	}
	if callErr != nil {
		s.warn(callErr.Error())
	}
	return result, nil
}
