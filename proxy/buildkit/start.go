package buildkit

import (
	"maps"
	"strings"

	control "github.com/moby/buildkit/api/services/control"
	"github.com/moby/buildkit/frontend/attestations"
	sourcepolicy "github.com/moby/buildkit/sourcepolicy/pb"

	"bulkhead/proxy/refusal"
	"bulkhead/proxy/request"
)

func unjudgeable(format string, args ...any) *refusal.Error {
	return refusal.Forbidden("build-feature", format, args...).WithHint("leave it out, or build in a repo whose policy has no rule about images")
}

// judgeBuild decides on a build's start, and makes solve the request for the daemon.
func (c *call) judgeBuild(solve *control.SolveRequest) error {
	plan, err := planBuild(solve, c.namespace)
	if err != nil {
		return err
	}
	b := c.build
	b.request, b.session, c.request = plan.Request, solve.Session, plan.Request
	if in := plan.Build; len(in.Exporters)+len(in.Entitlements)+len(in.CacheImports)+len(in.CacheExports) == 0 {
		return nil // buildx starts such a build to learn what the daemon can do. Whatever it solves is judged then.
	}
	if err := c.judgeWithCaches(plan.stored...); err != nil {
		return err
	}
	if b.request = c.request; b.droppedCaches.Load() {
		solve.Cache.Imports = nil
	}
	for _, image := range plan.pushed {
		if err := b.guard.Push(image); err != nil {
			return err
		}
	}
	return c.judgeCacheImages(c.request.Build.CacheImports)
}

// judgeWithCaches takes the cache imports out of the call's request if the policy refuses them.
// They only save time, and BuildKit too goes on without one that it cannot get.
func (c *call) judgeWithCaches(stored ...request.Image) error {
	err := c.build.guard.Judge(c.request, stored...)
	if len(c.request.Build.CacheImports) == 0 || !c.build.guard.RefusesCaches(err) {
		return err
	}
	c.request.Build.CacheImports = nil
	c.build.droppedCaches.Store(true)
	return c.build.guard.Judge(c.request, stored...)
}

// judgeCacheImages treats a cache in a registry as an image that the build pulls.
func (c *call) judgeCacheImages(caches []Cache) error {
	for _, cache := range caches {
		if cache.Type != "registry" {
			continue
		}
		image, err := request.ParseImage(cache.Ref)
		if err == nil {
			_, err = c.build.guard.Read(c.request, ImageUse{Image: image, Cache: true})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// plan is what a build's first request asks for.
type plan struct {
	Request
	stored, pushed []request.Image
}

// planBuild also rewrites solve so that it asks for no more than the plan shows, and runs no frontend.
func planBuild(solve *control.SolveRequest, ns namespace) (p plan, err error) {
	switch cache := solve.GetCache(); {
	case len(solve.Exporters)+len(solve.Entitlements)+len(cache.GetExports())+len(cache.GetImportRefsDeprecated()) > maxNames:
		return p, overLimit("the build is over the limit of %d exporters, entitlements and caches", maxNames)
	case solve.EnableSessionExporter:
		return p, unjudgeable("the client would name more exporters after the build has been judged")
	case solve.ProxyNetwork && ns != "":
		return p, unjudgeable("the daemon would make the steps' requests from the host's network")
	}
	if err := checkSourcePolicies(solve.SourcePolicy); err != nil {
		return p, err
	}
	for _, id := range []*string{&solve.Ref, &solve.Session, &solve.SourcePolicySession} {
		if *id, err = ns.id(*id); err != nil {
			return p, err
		}
	}
	if err := p.addExporters(solve, ns != ""); err != nil {
		return p, err
	}
	if err := p.addCaches(solve); err != nil {
		return p, err
	}
	p.Build.Entitlements = solve.Entitlements
	p.Request = p.withOptions(solve.FrontendAttrs)

	// Asked for an SBOM, the daemon would run a scanner's image. The Dockerfile frontend puts that in the graph instead.
	for key := range attestations.Filter(solve.FrontendAttrs) {
		if !strings.EqualFold(key, "attest:provenance") && !strings.EqualFold(key, "build-arg:BUILDKIT_ATTEST_provenance") {
			delete(solve.FrontendAttrs, key)
		}
	}
	solve.Definition, solve.Frontend, solve.FrontendInputs = nil, "", nil
	return p, nil
}

// checkSourcePolicies lets a client's own rules allow and deny. The daemon applies them after the proxy's.
func checkSourcePolicies(policies ...*sourcepolicy.Policy) error {
	for _, policy := range policies {
		for _, rule := range policy.GetRules() {
			if err := checkPolicyAction(rule.Action); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkPolicyAction(action sourcepolicy.PolicyAction) error {
	if action != sourcepolicy.PolicyAction_ALLOW && action != sourcepolicy.PolicyAction_DENY {
		return unjudgeable("a source policy would replace a source after it has been judged")
	}
	return nil
}

// addCaches moves the deprecated fields into the lists, as the daemon does.
func (p *plan) addCaches(solve *control.SolveRequest) error {
	old := solve.GetCache()
	solve.Cache = &control.CacheOptions{Imports: old.GetImports(), Exports: old.GetExports()}
	for _, ref := range old.GetImportRefsDeprecated() {
		solve.Cache.Imports = append(solve.Cache.Imports, &control.CacheOptionsEntry{Type: "registry", Attrs: map[string]string{"ref": ref}})
	}
	if ref := old.GetExportRefDeprecated(); ref != "" {
		attrs := map[string]string{}
		maps.Copy(attrs, old.GetExportAttrsDeprecated())
		attrs["ref"] = ref
		solve.Cache.Exports = append(solve.Cache.Exports, &control.CacheOptionsEntry{Type: "registry", Attrs: attrs})
	}
	p.Build.CacheImports, p.Build.CacheExports = cachesOf(solve.Cache.Imports), cachesOf(solve.Cache.Exports)
	for _, cache := range p.Build.CacheExports {
		if cache.Type == "registry" {
			image, err := request.ParseImage(cache.Ref)
			if err != nil {
				return err
			}
			p.Tags, p.pushed = append(p.Tags, image), append(p.pushed, image)
		}
	}
	if len(p.Tags)+len(p.Build.CacheImports) > maxNames {
		return overLimit("the build is over the limit of %d tags and caches", maxNames)
	}
	return nil
}

type cacheEntry interface {
	GetType() string
	GetAttrs() map[string]string
}

func cachesOf[E cacheEntry](entries []E) (caches []Cache) {
	for _, entry := range entries {
		caches = append(caches, Cache{entry.GetType(), entry.GetAttrs()["ref"]})
	}
	return caches
}
