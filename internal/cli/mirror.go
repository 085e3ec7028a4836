package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"bulkhead/forkctl/mirror/anonymize"
	"bulkhead/internal/api"
	"bulkhead/internal/fault"
	"bulkhead/internal/text"
)

func mirrorCommands(s *session) *cobra.Command {
	var rules string
	create := command[api.MirrorCreateParams, api.Refreshed]{
		Operation: api.MirrorCreate, show: s.showRefreshed,
		perform: func(ctx context.Context, p api.MirrorCreateParams) (api.Refreshed, error) {
			if err := s.locate(&p.MirrorSource); err != nil {
				return api.Refreshed{}, err
			}
			return callMirror(ctx, s, api.MirrorCreate, p, rules, p.Database)
		},
	}.cobra(s)
	plan := command[api.MirrorSource, api.Draft]{
		Operation: api.MirrorPlan, show: func(w io.Writer, draft api.Draft) { fmt.Fprint(w, draft.Rules) },
		perform: func(ctx context.Context, p api.MirrorSource) (api.Draft, error) {
			if err := s.locate(&p); err != nil {
				return api.Draft{}, err
			}
			return callMirror(ctx, s, api.MirrorPlan, p, "", p.Database)
		},
	}.cobra(s)
	refresh := command[api.MirrorRefreshParams, api.Refreshed]{
		Operation: api.MirrorRefresh, show: s.showRefreshed,
		perform: func(ctx context.Context, p api.MirrorRefreshParams) (api.Refreshed, error) {
			return callMirror(ctx, s, api.MirrorRefresh, p, rules, p.Database)
		},
	}.cobra(s)
	for _, cmd := range []*cobra.Command{create, refresh} {
		cmd.Flags().Func("rules", "a `file` that says what becomes of each column and volume; the mirror keeps a copy", func(name string) error {
			if rules = name; name == "" { // An unset variable must not turn anonymizing off.
				return os.ErrNotExist
			}
			return nil
		})
	}
	return group("mirror", "Keep a copy of a production that stays where it is, for forks", create, plan, refresh)
}

// locate makes paths absolute, since the daemon reads them again at each refresh.
func (s *session) locate(source *api.MirrorSource) (err error) {
	for _, name := range []*string{&source.From, &source.FromDocker} {
		switch {
		case err != nil || *name == "" || path.IsAbs(*name) || strings.Contains(*name, "://"):
		case s.remote.name != "":
			return fault.Errorf(fault.Usage, "%s would be read on %s, not here", *name, s.remote.name).Try("Give its absolute path there")
		default:
			*name, err = filepath.Abs(*name)
		}
	}
	return err
}

func callMirror[Params, Result any](ctx context.Context, s *session, op api.Operation[Params, Result], params Params, rules string, services []string) (result Result, err error) {
	if slices.ContainsFunc(services, func(name string) bool { return strings.Contains(name, "://") }) { // Not quoted, and not sent to be judged.
		return result, fault.Errorf(fault.Usage, "--database takes the name of a service").Try("Give the URL on standard input, or when you are asked for it")
	}
	var input api.MirrorInput
	if rules != "" {
		if input.Rules, err = readRules(rules); err != nil {
			return result, fault.Errorf(fault.Usage, "cannot read the rules: %v", err).Try("Draft them with `bulkhead mirror plan`")
		}
	}
	if input.URLs, err = readURLs(ctx, services); err != nil {
		return result, err
	}
	encoded, err := json.Marshal(input)
	if err != nil {
		return result, err
	}
	with := s.attachments()
	with.Stdin = bytes.NewReader(encoded)
	return call(ctx, s, op, params, with)
}

func readRules(name string) (*string, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, anonymize.MaxRulesSize+1)) // The daemon refuses one that is longer.
	return new(string(text.Decode(content))), err
}

// readURLs asks for each without echo, or reads one a line.
func readURLs(ctx context.Context, services []string) (urls []string, _ error) {
	if len(services) == 0 || term.IsTerminal(int(os.Stdin.Fd())) {
		for _, service := range services {
			typed, err := askHidden(ctx, "URL of the database for "+service)
			if urls = append(urls, string(typed)); err != nil {
				return nil, err
			}
		}
		return urls, nil
	}
	content, err := untilCancelled(ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(os.Stdin, api.MaxSecretSize)) })
	return strings.Fields(string(text.Decode(content))), err
}

func (s *session) showRefreshed(w io.Writer, mirror api.Refreshed) {
	showRepo(w, mirror.Repo)
	fmt.Fprintf(w, "\nFetched %d files (%s)\nFork it with: %s\n", mirror.Files, bytesText(mirror.Bytes), s.commandLine("repo", "fork", "--parent", mirror.Name, "--tag", "try"))
}

// mirrorRows are the lines of a repo's status that are about mirrors.
func mirrorRows(repo api.Repo) (rows [][]string) {
	if repo.ClosedFor != "" {
		rows = append(rows, []string{"Closed", "members and agents fork the mirror " + repo.ClosedFor + " instead"})
	}
	status := repo.Mirror
	if status.Name == "" {
		return rows
	}
	if status.Source != "" {
		rows = append(rows, []string{"Source", status.Source})
	}
	data := "copied " + ago(status.Copied) + ", not anonymized"
	if status.Anonymized {
		data = "copied " + ago(status.Copied) + ", anonymized"
	}
	rows = append(rows, []string{"Data", data})
	if status.Every != "" {
		rows = append(rows, []string{"Schedule", "every " + status.Every})
	}
	if status.Refreshing {
		rows = append(rows, []string{"Refresh", status.Name + " is being refreshed"})
	}
	if status.Error != "" {
		rows = append(rows, []string{"Refresh", fmt.Sprintf("that of %s FAILED %s: %s", status.Name, ago(status.Failed), status.Error)})
	}
	return rows
}
