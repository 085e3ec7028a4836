package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/docker/go-units"

	"bulkhead/internal/api"
	"bulkhead/internal/fault"
	"bulkhead/internal/pathutil"
	"bulkhead/internal/project"
	"bulkhead/policy"
	"bulkhead/proxy"
	"bulkhead/proxy/dryrun"
)

// check refuses what would go wrong later, when production may be stopped.
func (c *creation) check(ctx context.Context, folder *project.Project, params api.CreateParams) error {
	for _, name := range c.copies {
		if err := folder.CopyIn(name); err != nil {
			return fault.Explain(err, "").Try("Give --copy a path that a service binds")
		}
	}
	if err := checkOutsidePaths(folder, params); err != nil {
		return err
	}
	err := folder.Check(ctx, c.pack)
	if problems, _ := errors.AsType[project.ProblemsError](err); (err == nil || problems != nil) && (c.pack.DockerSocket != "" || c.dryRun) {
		if problems = append(problems, c.refusedByPolicy(ctx, folder, params)...); len(problems) > 0 {
			err = problems
		}
	}
	if err != nil {
		return explainPack(err)
	}
	return nil
}

func checkOutsidePaths(folder *project.Project, params api.CreateParams) error {
	var problems []string
	refusal := fault.Errorf(fault.Failed, "")
	for _, outside := range folder.OutsidePaths {
		covers := func(text string) bool {
			grant := api.ParseGrant(text)
			return pathutil.Within(outside.HostPath, grant.Path) && (outside.ReadOnly || !grant.ReadOnly)
		}
		if !outside.Grantable() || !slices.ContainsFunc(params.Grant, covers) {
			problems = append(problems, outside.String())
			refusal.Try(outside.Remedy())
		}
	}
	if len(problems) == 0 {
		return nil
	}
	refusal.Message = strings.Join(problems, "; ")
	return refusal
}

// refusedByPolicy does a dry run of the project against the built-in preset, with the caller's own compose.
func (c *creation) refusedByPolicy(ctx context.Context, folder *project.Project, params api.CreateParams) (problems project.ProblemsError) {
	kind := "grand"
	if params.Scratch {
		kind = "fork"
	}
	preset, err := policy.Load(ctx, policy.Source{Package: policy.Docker, Preset: kind})
	simulator := dryrun.Simulator{Policy: preset, Caller: proxy.Caller{Via: "sandbox"}, Repo: proxy.Repo{Name: params.Name, Kind: kind}}
	for _, text := range params.Grant {
		grant := api.ParseGrant(text)
		simulator.Repo.Grants = append(simulator.Repo.Grants, proxy.Grant{Path: grant.Path, ReadOnly: grant.ReadOnly})
	}
	for _, files := range folder.ComposeFiles() {
		var verdicts []dryrun.Verdict
		if err == nil {
			verdicts, err = simulator.Compose(ctx, files, func(string) {})
		}
		for _, verdict := range verdicts {
			for _, v := range verdict.Violations {
				what := fmt.Sprintf("%q would be refused: %s [%s]", verdict.Target, v.Message, v.Rule)
				switch {
				case v.Rule == "bind": // These are this machine's paths, which checkOutsidePaths has judged.
				case c.pack.Force:
					c.warn(what)
				default:
					problems = append(problems, project.Problem{What: what, Remedy: cmp.Or(v.Hint, "Change that in the compose file")})
				}
			}
		}
	}
	if err != nil { // Not quoted, since compose may quote a value.
		c.warn("the project could not be tried against the policy, which takes a `docker compose` of version 2 or later that can load it here")
	}
	return problems
}

// plan is the result of `repo create --dry-run`.
type plan struct {
	Name     string   `json:"name"`
	Size     int64    `json:"size"`
	Lifts    []string `json:"lifts"`
	Images   []string `json:"images"`
	Volumes  []string `json:"volumes"`
	Networks []string `json:"networks"`
	Stops    []string `json:"stops"`
}

func (c *creation) survey(ctx context.Context, params api.CreateParams) (plan, error) {
	if c.from == "" {
		return plan{}, fault.Errorf(fault.Usage, "--dry-run needs --from").Try("Name the project's folder with --from")
	}
	if _, err := call(ctx, c.session, api.RepoStatus, api.Named{Name: params.Name}, api.Attachments{}); err == nil {
		return plan{}, fault.Errorf(fault.Exists, "the repo %s exists", params.Name).Try("Choose another name")
	} else if fault.Explain(err, "").Code != fault.NotFound {
		return plan{}, err
	}
	folder, lifted, err := c.prepare(ctx, params)
	if err != nil {
		return plan{}, err
	}
	found, err := folder.Survey(ctx, c.pack)
	for _, warning := range found.Warnings {
		c.warn(warning)
	}
	if err != nil {
		return plan{}, explainPack(err)
	}
	sizeText := cmp.Or(params.Size, api.DefaultSize)
	if size, err := units.RAMInBytes(sizeText); err != nil || found.Size > size {
		return plan{}, fault.Errorf(fault.Failed, "the project has at least %s, which --size %s does not hold", units.BytesSize(float64(found.Size)), sizeText).
			Try(fmt.Sprintf("Use --size %dG; only what is used takes space", found.Size>>29+1))
	}
	list := func(names []string) []string { return append([]string{}, names...) }
	return plan{params.Name, found.Size, list(lifted), list(found.Images), list(found.Volumes), list(found.Networks), list(found.Stops)}, nil
}

func showPlan(w io.Writer, p plan) {
	fmt.Fprintf(w, "would create %s, with at least %s\n", p.Name, units.BytesSize(float64(p.Size)))
	for _, row := range []struct {
		action string
		names  []string
	}{{"lift", p.Lifts}, {"copy the images", p.Images}, {"bring the volumes", p.Volumes}, {"make the networks", p.Networks}, {"stop", p.Stops}} {
		if len(row.names) > 0 {
			fmt.Fprintf(w, "would %s %s\n", row.action, oneLine(strings.Join(row.names, ", ")))
		}
	}
}
