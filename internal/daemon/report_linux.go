package daemon

import (
	"context"
	"errors"
	"fmt"
	"time"

	"bulkhead/forkctl"
	"bulkhead/forkctl/review"
	"bulkhead/internal/api"
	"bulkhead/internal/audit"
	"bulkhead/internal/transcript"
)

// maxRefusals is how many kinds of refusal are told apart.
const maxRefusals = 1000

func (d *daemon) report(ctx context.Context, r *request, p api.ReportParams) (_ api.Report, err error) {
	report := api.Report{Created: r.repo.Record().Created, Time: time.Now().UTC(), Commands: []api.Command{}, Gaps: []string{}}
	if report.Grand = r.repo.Record().Kind.IsGrand(); report.Grand {
		report.Diff = api.Diff{Name: p.Name, Files: []api.FileChange{}, Volumes: []api.VolumeChange{}, Containers: describeObjects(nil), Images: describeObjects(nil)}
		report.Gaps = append(report.Gaps, "Of a grand, only the commands and the refusals are shown.")
	} else if report.Diff, err = compare(ctx, r, api.DiffParams{Named: p.Named, NoInspect: p.NoInspect}); errors.Is(err, review.ErrTooMuch) {
		// A fork cannot keep the rest from its reviewer by making files.
		report.Files = nil
		report.Gaps = append(report.Gaps, "The files are missing: "+err.Error()+".")
	} else if err != nil {
		return report, err
	}
	commands, allCommands, err := r.repo.Review.Read(forkctl.Commands)
	if err != nil {
		return report, err
	}
	programs, allPrograms, err := r.repo.Review.Read(forkctl.Programs)
	if err != nil {
		return report, err
	}
	if !allCommands || !allPrograms {
		report.Gaps = append(report.Gaps, "Some commands are missing: their record is full or damaged, or the host key was locked.")
	}
	for _, c := range commands {
		report.Commands = append(report.Commands, api.Command{Time: c.Time, Kind: c.Kind, In: review.Quote(c.In), Line: review.Visible(c.Line)})
	}
	report.Programs = countPrograms(programs)
	if report.Refusals, err = d.refusals(ctx, r.repo); err != nil {
		return report, err
	}
	if report.Egress = []api.EgressCount{}; !report.Grand {
		report.Egress, err = egressCounts(r.repo)
	}
	return report, err
}

func countPrograms(starts []transcript.Command) []api.Program {
	programs, known := []api.Program{}, map[string]int{}
	for _, start := range starts {
		if _, seen := known[start.Line]; !seen {
			known[start.Line], programs = len(programs), append(programs, api.Program{Time: start.Time, Line: review.Visible(start.Line)})
		}
		programs[known[start.Line]].Count++
	}
	return programs
}

// refusals leaves out the gateway's, which the egress shows.
func (d *daemon) refusals(ctx context.Context, repo *forkctl.Repo) ([]api.Refusal, error) {
	refusals, known := []api.Refusal{}, map[string]int{}
	filter := audit.Filter{
		Repo: repo.Name(), Since: repo.Record().Created, Verdict: audit.Denied,
		Caller: func(c audit.Caller) bool { return c.Via != viaGateway },
	}
	err := d.audit.Reader(filter).Read(ctx, func(record audit.Record) error {
		refusal := api.Refusal{Time: record.Time, Operation: record.Operation, Target: record.Target, Rules: append([]string{}, record.Rules...)}
		kind := fmt.Sprintf("%q %q %q", refusal.Operation, refusal.Target, refusal.Rules)
		if _, seen := known[kind]; record.Operation == audit.Flood || !seen && len(refusals) >= maxRefusals {
			kind, refusal = "", api.Refusal{Time: record.Time, Operation: "others", Rules: []string{}}
		}
		if _, seen := known[kind]; !seen {
			known[kind], refusals = len(refusals), append(refusals, refusal)
		}
		refusals[known[kind]].Count += max(1, record.Count)
		return nil
	})
	return refusals, err
}
