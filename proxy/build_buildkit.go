package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/containerd/platforms"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bulkhead/policy"
	"bulkhead/proxy/buildkit"
	"bulkhead/proxy/lookup"
	"bulkhead/proxy/refusal"
	"bulkhead/proxy/request"
	"bulkhead/proxy/route"
	"bulkhead/proxy/tenant"
)

// BuildInput is input.build.
type BuildInput = buildkit.Input

// maxBuildImages bounds the images that are held for one build.
const maxBuildImages = 1000

// judgesBuildKit reports whether the proxy terminates this connection to BuildKit. Otherwise it is a plain tunnel.
func (x *exchange) judgesBuildKit() bool {
	return x.request.Route.Transfer == route.H2C && (x.scope != nil || hasBuildRules(x.policy))
}

// serveBuildKit takes over after the daemon's 101.
func (x *exchange) serveBuildKit(response *http.Response) {
	client := buildkit.Client{
		Key:     "#" + strconv.FormatUint(uint64(x.caller.UID), 10),
		Explain: func(err error) string { return x.failure(err).Message },
		NewGuard: func(ctx context.Context) buildkit.Guard {
			return &buildGuard{buildJudge: buildJudge{x: x, recorded: map[string]bool{}}, ctx: ctx, images: map[string]heldImage{}}
		},
	}
	if x.scope != nil {
		client.Key, client.Tenant, client.Labels = x.scope.Tenant, x.scope.Tenant, tenant.ImageLabels(x.scope.Tenant)
	}
	clientConn, daemonConn := x.client.Hijack(response, x.upstream)
	var err error
	if x.operation() == "Session" {
		err = x.buildKit.ServeSession(x.ctx, client, x.request.Header, clientConn, daemonConn)
	} else {
		err = x.buildKit.ServeControl(x.ctx, client, clientConn, daemonConn)
	}
	if err != nil {
		x.config.Log.Error("serve a connection to BuildKit", "error", err)
	}
}

// buildGuard is a buildkit.Guard.
type buildGuard struct {
	buildJudge
	ctx context.Context

	// These are under the judge's lock.
	started, closed bool
	images          map[string]heldImage
	stores          []imageStore
}

type heldImage func() (*ocispec.Platform, error)

func (g *buildGuard) inputOf(r buildkit.Request) *Input {
	input := g.input(buildRoute, r.Params)
	input.Tags, input.Build = r.Tags, r.Build
	return input
}

func (g *buildGuard) Judge(r buildkit.Request, stored ...request.Image) error {
	g.mu.Lock()
	if !g.started {
		g.started = true
		g.subject = fmt.Sprintf("%.512s", strings.Join(r.Params.List("t"), " "))
	}
	g.mu.Unlock()
	decision, err := g.decide(buildRoute, g.inputOf(r))
	if err == nil && len(stored) > 0 && g.x.scope != nil {
		err = g.reserve(stored)
	}
	if err == nil && r.Build.NetworkMode == "default" && g.x.scope != nil && g.x.scope.Firewall != nil {
		err = g.coverSteps()
	}
	if err == nil {
		err = g.recordOnce(g.about(buildRoute), decision)
	}
	return err
}

// coverSteps also cuts the connection if the firewall lapses before the build ends.
func (g *buildGuard) coverSteps() error {
	covered, err := g.x.scope.Firewall.CoverSteps()
	if err != nil {
		return refusal.Forbidden("default-network", "%v", err).WithHint("tell the operator; meanwhile build with DOCKER_BUILDKIT=0 or --network none")
	}
	stop := context.AfterFunc(covered, g.x.cut)
	context.AfterFunc(g.ctx, func() { stop() })
	return nil
}

func (g *buildGuard) RefusesCaches(err error) bool {
	denied, ok := errors.AsType[*deniedError](err)
	return ok && slices.ContainsFunc(denied.decision.Violations, func(v policy.Violation) bool { return v.Rule == "build-cache" })
}

func (g *buildGuard) reserve(tags []request.Image) error {
	names := make([]string, len(tags))
	for i, tag := range tags {
		names[i] = tag.Reference
	}
	store := g.openStore(g.ctx, request.Params{"t": names})
	defer g.keep(store)
	if err := store.scope.ReserveTags(); err != nil {
		return err
	}
	return store.scope.ExcludeBuilds(lookup.Object{})
}

// keep closes a store, but keeps its names locked until the build ends.
func (g *buildGuard) keep(store imageStore) {
	store.close()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		store.release()
	} else {
		g.stores = append(g.stores, store)
	}
}

func (g *buildGuard) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, store := range g.stores {
		store.release()
	}
	g.closed, g.stores = true, nil
}

func (g *buildGuard) Explain(err error) string { return g.about(buildRoute).failure(err).Message }

func (g *buildGuard) Push(image request.Image) error {
	input := g.input(pushRoute, request.Params{"tag": image.Tag})
	input.Name, input.Image = image.Registry+"/"+image.Repository, image
	_, err := g.decide(pushRoute, input)
	return err
}

// Read looks an image up once for each build, though the build names it at least twice.
func (g *buildGuard) Read(r buildkit.Request, use buildkit.ImageUse) (*ocispec.Platform, error) {
	if err := g.judgeImage(*g.inputOf(r), use.Image); err != nil {
		return nil, err
	}
	platform := ""
	if use.Platform != nil {
		platform = fmt.Sprintf("%.100s", platforms.Format(*use.Platform))
	}
	key := fmt.Sprint(use.Image.Reference, " ", platform, use.Pull, use.Cache)
	g.mu.Lock()
	held := g.images[key]
	if held == nil && len(g.images) < maxBuildImages {
		held = sync.OnceValues(func() (*ocispec.Platform, error) {
			store := g.openStore(g.ctx, nil)
			defer g.keep(store)
			if store.scope == nil || use.Cache {
				return nil, g.leaveToDaemon(store, use)
			}
			return g.provide(store, use, platform)
		})
		g.images[key] = held
	}
	g.mu.Unlock()
	if held == nil {
		return nil, refusal.New(http.StatusRequestEntityTooLarge, "limit", "the build is over the limit of %d images", maxBuildImages)
	}
	return held()
}

// leaveToDaemon judges the pull that BuildKit will make if it lacks the image.
func (g *buildGuard) leaveToDaemon(store imageStore, use buildkit.ImageUse) error {
	found, err := store.find(use.Image.Reference)
	if err != nil && !lookup.IsMissing(err) {
		return err
	}
	if err == nil && !use.Pull && !use.Cache && tenant.IsNameOf(use.Image.Reference, found) {
		if has, err := store.daemon.Platform(found.ID); err != nil || suits(has, use.Platform) {
			return err
		}
	}
	return g.judgePull(use.Image)
}

// provide makes sure that the daemon has the image, so that BuildKit never pulls for a tenant. BuildKit would store the
// layers under the digests that the image's configuration claims, in a cache that all tenants share.
func (g *buildGuard) provide(store imageStore, use buildkit.ImageUse, platform string) (*ocispec.Platform, error) {
	name := use.Image.Reference
	if use.Platform != nil && use.Image.Digest == "" && !suits(*use.Platform, nil) {
		if _, err := store.find(name); err != nil || use.Pull {
			return nil, refusal.Forbidden("shared-image", "the pull would make %q an image for %s for every tenant", name, platform).
				WithHint("name that platform's own digest")
		}
	}
	found, err := g.fetch(store, name, use.Pull, platform, use.Login)
	if err != nil {
		return nil, err
	} else if !tenant.IsNameOf(name, found) {
		return nil, lookup.NotFound(route.Image, name)
	} else if err := store.scope.Freeze(use.Image, found); err != nil {
		return nil, err
	}
	has, err := store.daemon.Platform(found.ID)
	if err == nil && !suits(has, use.Platform) {
		err = refusal.Forbidden("shared-image", "the daemon has %q for %s, not for %s", name, platforms.Format(has), cmp.Or(platform, "its own platform")).
			WithHint("name that platform's own digest")
	}
	return &has, err
}

func suits(has ocispec.Platform, wanted *ocispec.Platform) bool {
	if wanted == nil {
		wanted = new(platforms.DefaultSpec())
	}
	return platforms.Only(*wanted).Match(has) || has.Variant == "" && has.OS == wanted.OS && has.Architecture == wanted.Architecture
}
