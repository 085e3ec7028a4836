package daemon

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/xhit/go-str2duration/v2"

	"bulkhead/forkctl"
	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/mirror"
	"bulkhead/internal/api"
	"bulkhead/internal/fault"
	"bulkhead/internal/project"
)

// maxMirrorInput has room for the longest rules, however JSON spells them.
const maxMirrorInput = 32 << 20

func (d *daemon) createMirror(ctx context.Context, r *request, p api.MirrorCreateParams) (api.Refreshed, error) {
	spec, specErr := r.mirrorSpec(p.MirrorSource)
	size, sizeErr := parseSize(cmp.Or(p.Size, api.DefaultSize))
	every, everyErr := parseEvery(cmp.Or(p.Every, "never"))
	if err := cmp.Or(specErr, sizeErr, everyErr); err != nil {
		return api.Refreshed{}, err
	}
	if p.Size == "" && r.repo != nil {
		size = r.repo.Record().Size
	}
	repo, result, err := r.repos.CreateMirror(ctx, r.job, forkctl.MirrorOptions{Name: p.Name, Size: size, Unencrypted: p.NoEncrypt, Spec: spec, Every: every})
	if err != nil {
		return api.Refreshed{}, err
	}
	if r.repo != nil && d.policies.of(r.repo.Name()) != d.policies.of(p.Name) {
		r.job.Warnf("%[1]s and %[2]s have different policies; for the same rules, copy repo-policy/%[1]s to repo-policy/%[2]s in the state folder", r.repo.Name(), p.Name)
	}
	return api.Refreshed{Repo: r.inspect(ctx, repo), Files: result.Files, Bytes: result.Bytes}, nil
}

func planMirror(ctx context.Context, r *request, p api.MirrorSource) (draft api.Draft, _ error) {
	spec, specErr := r.mirrorSpec(p)
	size, err := parseSize(api.DefaultSize)
	if err = cmp.Or(specErr, err); err == nil {
		draft.Rules, err = r.repos.PlanMirror(ctx, r.job, spec, size)
	}
	return draft, err
}

func refreshMirror(ctx context.Context, r *request, p api.MirrorRefreshParams) (api.Refreshed, error) {
	rules, urls, err := r.mirrorInput(p.Database)
	if err != nil {
		return api.Refreshed{}, err
	}
	result, err := r.repo.Mirror.Refresh(ctx, r.job, func(spec *mirror.Spec, every *time.Duration) (err error) {
		if rules != nil {
			spec.Rules, spec.Kept = rules, nil
		}
		for service, url := range spec.URLs {
			urls[service] = cmp.Or(urls[service], url)
		}
		spec.URLs, spec.PlainCopy = urls, slices.Compact(slices.Sorted(slices.Values(append(spec.PlainCopy, p.PlainCopy...))))
		if p.Every != "" {
			*every, err = parseEvery(p.Every)
		}
		return err
	})
	if err != nil {
		return api.Refreshed{}, err
	}
	return api.Refreshed{Repo: r.inspect(ctx, r.repo), Files: result.Files, Bytes: result.Bytes}, nil
}

func closeGrand(ctx context.Context, r *request, p api.CloseParams) (api.Repo, error) {
	if p.Reopen != (p.Mirror == "") {
		return api.Repo{}, fault.Errorf(fault.Usage, "give either --mirror or --reopen").Try("Name the mirror that members and agents are to fork instead")
	}
	err := r.repo.Mirror.CloseFor(ctx, r.job, p.Mirror)
	return describe(r.repo), err
}

func (r *request) mirrorSpec(p api.MirrorSource) (spec mirror.Spec, err error) {
	switch {
	case (p.From == "") == (p.FromRepo == ""), p.FromRepo != "" && p.FromDocker != "":
		return spec, fault.Errorf(fault.Usage, "a mirror has one source").Try("Give --from with --from-docker or --database, or else --from-repo")
	case p.From != "" && p.FromDocker == "" && len(p.Database) == 0:
		return spec, fault.Errorf(fault.Usage, "a folder alone has no data").Try("Add --from-docker for the Docker that it runs on, or --database for a database elsewhere")
	case p.From != "" && !path.IsAbs(p.From):
		return spec, fault.Errorf(fault.Usage, "%q is not an absolute path", p.From).Try("Give the folder's whole path")
	case p.From != "":
		spec = mirror.Spec{Folder: path.Clean(p.From), Docker: p.FromDocker}
	case r.repo == nil:
		return spec, fault.InRepo(p.FromRepo, catalog.ErrNotFound)
	case r.repo.Record().Kind != catalog.Grand:
		return spec, fault.Errorf(fault.Usage, "%s is not a grand", p.FromRepo).Try("Fork it instead")
	default:
		spec = mirror.Spec{Repo: r.repo.Name(), RepoGUID: r.repo.Record().GUID}
	}
	spec.PlainCopy = p.PlainCopy
	if spec.Rules, spec.URLs, err = r.mirrorInput(p.Database); err != nil {
		return spec, err
	}
	return spec, spec.Check()
}

func (r *request) mirrorInput(services []string) (rules *string, urls map[string]string, _ error) {
	var input api.MirrorInput
	if json.NewDecoder(io.LimitReader(r.Stdin, maxMirrorInput)).Decode(&input) != nil { // The cause may quote a password.
		return nil, nil, fault.Errorf(fault.Usage, "the call's input cannot be read")
	}
	if len(input.URLs) != len(services) {
		return nil, nil, fault.Errorf(fault.Usage, "each --database needs one URL, and the input has %d", len(input.URLs)).Try("Pipe them in, one a line, or run this in a terminal")
	}
	urls = map[string]string{}
	for i, service := range services {
		urls[service] = input.URLs[i]
	}
	return input.Rules, urls, nil
}

// parseEvery returns 0 for "never".
func parseEvery(text string) (time.Duration, error) {
	every, ok := api.ParseSpan(text)
	if text != "never" && (!ok || every < time.Second) {
		return 0, fault.Errorf(fault.Usage, "%q is not a time between refreshes", text).Try("Write it as in --every 90m, 6h, 1d or never")
	}
	return every, nil
}

// mirrorStatus is empty unless the repo is a mirror or descends from one.
func mirrorStatus(repo *forkctl.Repo) (status api.MirrorStatus) {
	record := repo.Record()
	if record.Copy.Time.IsZero() {
		return status
	}
	status.Name, _, _ = strings.Cut(record.Name, ":")
	status.Copied, status.Anonymized = record.Copy.Time, record.Copy.Rules != ""
	if record.Kind == catalog.Mirror {
		if status.Source = record.Refresh.Source; record.Refresh.Every > 0 {
			status.Every = str2duration.String(record.Refresh.Every)
		}
	}
	if origin := repo.Origin(); origin != nil {
		last := origin.Record().Refresh
		if status.Refreshing = origin.Mirror.IsRefreshing(); last.Error != "" && !status.Refreshing {
			status.Failed, status.Error = last.Last, last.Error
		}
	}
	return status
}

// describeFolder reads a folder of this host with the daemon's rights, which is why only root may name one.
func describeFolder(ctx context.Context, dir string) (mirror.Folder, error) {
	found, err := project.Inspect(ctx, dir)
	if err != nil {
		return mirror.Folder{}, err
	}
	folder := mirror.Folder{Project: found.Name, Writable: found.Writable}
	for _, image := range found.Images {
		folder.Images = append(folder.Images, image.Names...)
	}
	return folder, nil
}
