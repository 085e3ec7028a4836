package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"bulkhead/internal/api"
	"bulkhead/internal/fault"
	"bulkhead/internal/project"
)

// prepare returns the repo that the agent is to run in, which is never a grand or a mirror.
func (a *agentRun) prepare(ctx context.Context, egress []string) (repo api.Repo, isNew bool, err error) {
	if a.from != "" {
		repo, err = a.scratch(ctx, egress)
		return repo, true, err
	}
	if repo, err = call(ctx, a.session, api.RepoStatus, api.Named{Name: a.repo}, a.attachments()); err != nil {
		return repo, false, err
	}
	if repo.Kind == "grand" || repo.Kind == "mirror" || a.tag != "" {
		params := api.ForkParams{Private: true, ForAgent: true, Parent: a.repo, Tag: cmp.Or(a.tag, uniqueName("agent")), TTL: a.ttl, AllowEgress: egress}
		fork, err := call(ctx, a.session, api.RepoFork, params, a.attachments())
		return fork.Repo, true, err
	}
	if a.ttl != "" {
		return repo, false, fault.Errorf(fault.Usage, "--ttl is for a new repo, and %s exists", repo.Name).
			Try("Change when it expires", "bulkhead", "repo", "renew", "--name", repo.Name, "--ttl", a.ttl)
	}
	if len(egress) > 0 {
		_, err = call(ctx, a.session, api.EgressAllow, api.EgressChange{Named: api.Named{Name: repo.Name}, To: egress}, a.attachments())
	}
	return repo, false, err
}

func (a *agentRun) scratch(ctx context.Context, egress []string) (api.Repo, error) {
	folder, err := filepath.Abs(a.from)
	if err != nil {
		return api.Repo{}, err
	}
	c := &creation{session: a.session, from: a.from, pack: project.PackOptions{Progress: a.progress}}
	repo, err := c.perform(ctx, api.CreateParams{
		Name: cmp.Or(a.tag, uniqueName(filepath.Base(folder))), Scratch: true, Private: true, StandIns: true, Size: a.size, NoEncrypt: a.noEncrypt, TTL: a.ttl, AllowEgress: egress,
	})
	if err != nil {
		return repo, err
	}
	// A project that does not start may be just what the agent is for.
	if _, err := call(ctx, a.session, api.RepoUp, api.Named{Name: repo.Name}, a.attachments()); err != nil && ctx.Err() == nil {
		a.warn("the project did not start, and the agent runs all the same: " + err.Error())
	}
	return repo, nil
}

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

func uniqueName(like string) string {
	stem := strings.Trim(notInNames.ReplaceAllString(strings.ToLower(like), "-"), "-")
	return fmt.Sprintf("%.40s-%.5s", cmp.Or(stem, "project"), strings.ToLower(rand.Text()))
}
