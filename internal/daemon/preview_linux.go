package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"path/filepath"
	"time"

	"bulkhead/forkctl"
	"bulkhead/internal/api"
	"bulkhead/internal/fault"
	"bulkhead/internal/preview"
)

const (
	maxPreviewTTL = 90 * 24 * time.Hour
	// previewPatience is how long a fork that a visit has started may take to listen.
	previewPatience = 30 * time.Second
)

// previews is the daemon's side of the preview server.
type previews struct {
	*daemon
	site  preview.Site
	links *preview.Links
	// off is why no link can be made, or nil.
	off  error
	stop func()
}

// openPreviews does not fail: production must come up without them.
func (d *daemon) openPreviews(root string, config preview.Config) *previews {
	p := &previews{daemon: d, stop: func() {}}
	var listener net.Listener
	var err error
	if p.links, err = preview.OpenLinks(filepath.Join(root, "previews.json")); err == nil && config.Address == "" {
		p.off = fault.Errorf(fault.Unsupported, "previews are off").
			Try(fmt.Sprintf(`An administrator adds [preview] with address = "127.0.0.1:8099" to %s, and restarts the daemon`, filepath.Join(root, "config.toml")))
		return p
	}
	if err == nil {
		p.site, err = config.Site()
	}
	if err == nil {
		listener, err = net.Listen("tcp", config.Address)
	}
	if err != nil {
		slog.Error("serve previews", "error", err)
		p.off = fault.Errorf(fault.Failed, "previews are not being served: %v", err).Try("An administrator fixes that, and restarts the daemon")
		return p
	}
	p.stop = preview.NewServer(p.site, p.links, p).Serve(listener)
	return p
}

func (d *daemon) preview(_ context.Context, r *request, p api.PreviewParams) (shown api.Preview, err error) {
	shown.Name = p.Name
	record := r.repo.Record()
	ttl, ok := api.ParseSpan(cmp.Or(p.TTL, "24h"))
	switch {
	case p.Port < 0 || p.Port > math.MaxUint16 || p.Port == 0 && !p.Revoke:
		return shown, fault.Errorf(fault.Usage, "%d is not a port", p.Port).Try("See the repo's ports", "bulkhead", "repo", "status", "--name", p.Name)
	case p.Revoke && d.previews.links != nil: // Even while they are off, since the links would work again later.
		shown.Revoked, err = d.previews.links.Revoke(record.GUID, uint16(p.Port))
		return shown, err
	case record.Kind.IsGrand():
		return shown, fault.Errorf(fault.Usage, "%s is a grand, and only a fork or a scratch repo has previews", p.Name).
			Try("Fork it", "bulkhead", "repo", "fork", "--parent", p.Name, "--tag", "preview")
	case d.previews.off != nil:
		return shown, d.previews.off
	case !ok || ttl == 0 || ttl > maxPreviewTTL:
		return shown, fault.Errorf(fault.Usage, "a link cannot last for %q", p.TTL).Try("Write it as in --ttl 90m or 7d, up to 90d")
	}
	link := preview.Link{GUID: record.GUID, Port: uint16(p.Port), Expires: time.Now().Add(ttl).UTC(), Issuer: r.caller}
	token, err := d.previews.links.Add(link)
	shown.URL, shown.DirectURL = d.previews.site.URLs(link, token)
	shown.Expires = link.Expires
	return shown, err
}

func (p *previews) fork(link preview.Link) *forkctl.Repo {
	for _, repo := range p.repos.List() {
		if record := repo.Record(); record.GUID == link.GUID && !record.Kind.IsGrand() {
			return repo
		}
	}
	return nil
}

// Admit implements preview.Forks.
func (p *previews) Admit(ctx context.Context, link preview.Link) (name string, ok bool) {
	repo := p.fork(link)
	if repo == nil {
		return "", false
	}
	params := api.PreviewParams{Named: api.Named{Name: repo.Name()}, Port: int(link.Port)}
	input := repoInput{Version: inputVersion, Operation: api.RepoPreview.Name, Caller: link.Issuer, Repo: factsOf(repo), Params: params}
	decision := p.policies.of(repo.Name()).repo.Decide(ctx, input)
	return repo.Name(), decision.Allowed || len(decision.Asks) > 0 // An approval is asked for when the link is made.
}

// Dial implements preview.Forks.
func (p *previews) Dial(ctx context.Context, link preview.Link) (net.Conn, error) {
	repo := p.fork(link)
	if repo == nil {
		return nil, net.ErrClosed
	}
	job := &forkctl.Job{Caller: proxyCaller(link.Issuer, viaControl), Progress: func(string) {}, Warn: func(string) {}, Output: io.Discard}
	wasRunning := repo.Cell.Running() != nil
	dial, err := repo.Entry.OpenPort(ctx, job, link.Port)
	if errors.Is(err, forkctl.ErrDown) {
		if err = repo.Up(ctx, job); err == nil {
			dial, err = repo.Entry.OpenPort(ctx, job, link.Port)
		}
	}
	if err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(previewPatience); ; time.Sleep(200 * time.Millisecond) {
		if conn, err := dial(ctx); err == nil || wasRunning || time.Now().After(deadline) {
			return conn, err
		}
	}
}
