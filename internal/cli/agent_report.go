package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	"bulkhead/internal/agent"
	"bulkhead/internal/api"
	"bulkhead/internal/durable"
	"bulkhead/internal/fault"
)

// agentResult is the data of `bulkhead agent`.
type agentResult struct {
	Repo string `json:"repo"`
	api.Exit
	Diff *api.Diff `json:"diff,omitempty"`
	// Blocked are the hosts that the repo tried to reach during this run and may not.
	Blocked []string `json:"blocked,omitempty"`
	// Patch is the file that holds a scratch repo's changes.
	Patch string     `json:"patch,omitempty"`
	Next  fault.Next `json:"next"`
}

func (r *agentResult) offer(description string, command ...string) {
	r.Next.Options = append(r.Next.Options, fault.Option{Description: description, Run: shellescape.QuoteCommand(command)})
}

// conclude reports on standard error, since standard output is the agent's. It
// fails only if a patch is due and missing.
func (a *agentRun) conclude(ctx context.Context, repo api.Repo, started time.Time, exit api.Exit) (err error) {
	a.releaseSignals() // A Ctrl-C until now was the agent's.
	ctx = context.WithoutCancel(ctx)
	result, named := agentResult{Repo: repo.Name, Exit: exit}, api.Named{Name: repo.Name}
	result.offer("Review it", "bulkhead", "repo", "diff", "--name", repo.Name)
	result.offer("See what it ran", "bulkhead", "repo", "report", "--name", repo.Name)
	wantsPatch := repo.Kind == "scratch" || a.patch != ""
	diff, diffErr := call(ctx, a.session, api.RepoDiff, api.DiffParams{Named: named, Stat: !wantsPatch, Patch: wantsPatch, NoInspect: true}, a.attachments())
	if diffErr == nil {
		diffErr = a.savePatch(&result, diff.Patch)
		diff.Patch, result.Diff = "", &diff
	}
	if diffErr != nil && wantsPatch {
		err = fault.Errorf(fault.Failed, "no patch was written, but the work is still in %s: %v", repo.Name, diffErr).
			Try("Print the patch", "bulkhead", "repo", "diff", "--name", repo.Name, "--patch")
	} else if diffErr != nil {
		a.warn("what changed is not known: " + diffErr.Error())
	}
	egress, egressErr := call(ctx, a.session, api.EgressLog, named, a.attachments())
	if egressErr != nil {
		a.warn("what was blocked is not known: " + egressErr.Error())
	}
	background := agent.BackgroundHosts(a.Profile, a.Argv)
	for _, destination := range egress.Destinations {
		isNews := destination.Verdict == "blocked" && !destination.Last.Before(started) && !slices.Contains(background, destination.Host)
		if isNews && !slices.Contains(result.Blocked, destination.Host) {
			result.Blocked = append(result.Blocked, destination.Host)
		}
	}
	result.offer("Go back in", a.again(repo.Name)...)
	result.offer("Delete it", "bulkhead", "repo", "delete", "--name", repo.Name)
	result.offer("Make a branch of it, in your git checkout", "bulkhead", "repo", "fetch", "--name", repo.Name)
	a.remote.address(result.Next)
	report(a.session, result, func(_ io.Writer, result agentResult) { showAgentResult(a.stderr, result) })
	return err
}

func (a *agentRun) savePatch(result *agentResult, patch string) error {
	if patch == "" && a.patch == "" {
		return nil
	}
	file, err := filepath.Abs(cmp.Or(a.patch, result.Repo+".patch"))
	if err != nil {
		return err
	}
	if err := durable.WriteFile(file, []byte(patch), 0o600); err != nil {
		return err
	}
	if result.Patch = file; patch != "" {
		// In a subfolder of a checkout that it can see, git would skip every path without a word.
		result.offer("Read the patch, then take it", "git", "-C", cmp.Or(a.from, "."), "--git-dir="+os.DevNull, "apply", file)
	}
	return nil
}

func showAgentResult(w io.Writer, result agentResult) {
	const maxHosts = 5
	fmt.Fprintf(w, "\nThe agent ended with code %d in %s.\n", result.Code, result.Repo)
	var rows [][]string
	if diff := result.Diff; diff != nil {
		var lines api.Lines
		for _, file := range diff.Files {
			lines.Added, lines.Deleted = lines.Added+file.Added, lines.Deleted+file.Deleted
		}
		rows = append(rows, []string{"Changed:", fmt.Sprintf("files %d (+%d -%d), volumes %d, containers %d, images %d",
			len(diff.Files), lines.Added, lines.Deleted, len(diff.Volumes), len(diff.Containers), len(diff.Images))})
	}
	if hosts := result.Blocked; len(hosts) > maxHosts {
		rows = append(rows, []string{"Blocked:", fmt.Sprintf("%s and %d more", strings.Join(hosts[:maxHosts], ", "), len(hosts)-maxHosts)})
	} else if len(hosts) > 0 {
		rows = append(rows, []string{"Blocked:", strings.Join(hosts, ", ")})
	}
	table(w, rows)
	for _, option := range result.Next.Options { // Not in the table, which would alter a command with a line break.
		fmt.Fprintln(w, option)
	}
}
