package proxy

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/moby/locker"

	"bulkhead/policy"
	"bulkhead/proxy/lookup"
	"bulkhead/proxy/relay"
	"bulkhead/proxy/request"
	"bulkhead/proxy/route"
	"bulkhead/proxy/tenant"
)

// hasImageRules reports whether a verdict could depend on the images that a build reads.
func hasImageRules(p *policy.Policy) bool {
	return p.ReadsFor("ImageBuild", "image") || p.ReadsFor("ImageCreate", "image") || p.ReadsFor("ImageCreate", "params") || p.Restricts("ImageCreate")
}

// hasBuildRules reports whether a verdict could depend on details that only BuildKit's gRPC messages show.
func hasBuildRules(p *policy.Policy) bool {
	return hasImageRules(p) || p.ReadsFor("ImageBuild", "tags") || p.ReadsFor("ImageBuild", "build") || p.ReadsFor("ImagePush", "image") ||
		p.Restricts("ImageBuild") || p.Restricts("ImagePush")
}

// buildJudge asks the policy about the parts of one build, classic or BuildKit's, from any goroutine.
type buildJudge struct {
	x *exchange

	mu       sync.Mutex
	subject  string
	recorded map[string]bool
	// approvals were granted for parts of this build.
	approvals []policy.Approval
}

// about returns an exchange for one operation within the build, under the policy that is currently in force.
func (j *buildJudge) about(r *route.Route) *exchange {
	j.mu.Lock()
	defer j.mu.Unlock()
	return &exchange{connection: j.x.connection, policy: j.x.config.Policy(), request: &request.Request{Route: r}, subject: j.subject}
}

// input returns the caller's input for another operation.
func (j *buildJudge) input(r *route.Route, params request.Params) *Input {
	input := *j.x.input
	input.Operation, input.Resource, input.Params, input.Tags = r.Operation, r.Resource, params.Complete(r), nil
	return &input
}

// decide records a notable verdict once for each build.
func (j *buildJudge) decide(r *route.Route, input *Input) (policy.Decision, error) {
	x := j.about(r)
	input.TimeNS = time.Now().UnixNano()
	decision := x.decide(input, input)
	if len(decision.Asks) > 0 {
		decision = j.approve(x, input, decision)
	}
	if !decision.Allowed {
		return decision, &deniedError{decision}
	}
	if !decision.Notable() {
		return decision, nil
	}
	return decision, j.recordOnce(x, decision)
}

// approve lets a grant cover the very same ask for the rest of the build, whose parts are judged many times.
func (j *buildJudge) approve(x *exchange, input *Input, decision policy.Decision) policy.Decision {
	j.mu.Lock()
	defer j.mu.Unlock()
	decision = decision.Under(slices.Concat(j.x.decision.Approvals, j.approvals), func(asked, granted policy.Ask) bool { return asked == granted })
	if len(decision.Asks) == 0 {
		return decision
	}
	decision = x.approve(decision, cmp.Or(input.Image.Reference, x.subject), struct {
		Image string          `json:"image,omitempty"`
		Tags  []request.Image `json:"tags,omitempty"`
		Build BuildInput      `json:"build,omitzero"`
	}{input.Image.Reference, input.Tags, input.Build})
	if decision.Allowed {
		j.approvals = policy.AddApprovals(j.approvals, decision.Approvals...)
		policy.CutWhenEnded(x.ctx, decision.Approvals, x.end)
	}
	return decision
}

func (j *buildJudge) recordOnce(x *exchange, decision policy.Decision) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if key := recordKey(x.operation(), decision); !j.recorded[key] {
		if err := x.record(decision); err != nil {
			return fmt.Errorf("bulkhead refuses a change that it cannot write to its audit log: %w", err)
		}
		if len(j.recorded) < maxListed {
			j.recorded[key] = true
		}
	}
	return nil
}

func recordKey(operation string, decision policy.Decision) string {
	return fmt.Sprint(operation, decision.Waived, decision.Trial, decision.Violations, len(decision.Approvals))
}

var (
	buildRoute, _ = route.Match(http.MethodPost, "/build")
	pullRoute, _  = route.Match(http.MethodPost, "/images/create")
	pushRoute, _  = route.Match(http.MethodPost, "/images/NAME/push")
)

// judgeImage asks about the build again, with an image that it reads as input.image.
func (j *buildJudge) judgeImage(build Input, image request.Image) error {
	build.Image = image
	_, err := j.decide(buildRoute, &build)
	return err
}

// judgePull asks what the policy would say to `docker pull` of the image.
func (j *buildJudge) judgePull(image request.Image) error {
	version := image.Digest
	if version == "" {
		version = image.Tag
	}
	input := j.input(pullRoute, request.Params{"fromImage": image.Registry + "/" + image.Repository, "tag": version})
	input.Image, input.Build = image, BuildInput{}
	_, err := j.decide(pullRoute, input)
	return err
}

// imageStore is the caller's view of the daemon's images, on a connection of its own.
type imageStore struct {
	daemon lookup.Daemon
	scope  *tenant.Scope // nil without tenancy
}

// openStore returns the caller's view of the images. The caller must close it, and release the names that it locked.
func (j *buildJudge) openStore(ctx context.Context, params request.Params) imageStore {
	x := j.x
	store := imageStore{daemon: lookup.Daemon{Upstream: relay.NewUpstream(ctx, x.config.Dial), Version: x.request.Version}}
	if x.scope != nil {
		r := &request.Request{Route: buildRoute, Params: params}
		store.scope = &tenant.Scope{Tenant: x.scope.Tenant, Ledger: x.scope.Ledger, Daemon: store.daemon, Request: r, Settings: x.scope.Settings}
	}
	return store
}

func (s imageStore) close() { s.daemon.Upstream.Close() }

func (s imageStore) release() {
	if s.scope != nil {
		s.scope.Release()
	}
}

func (s imageStore) find(name string) (lookup.Object, error) {
	if s.scope != nil {
		return s.scope.Find(route.Image, name)
	}
	return s.daemon.Find(route.Image, name)
}

// fetching serializes a tenant's pulls, so that one of its builds does not find a name locked by another.
var fetching locker.Locker

// fetch returns an image that a build reads. It pulls a missing one itself, since the daemon would use it unseen.
func (j *buildJudge) fetch(s imageStore, name string, refresh bool, platform string, login func() http.Header) (lookup.Object, error) {
	image, err := request.ParseImage(name)
	if err != nil {
		return lookup.Object{}, err
	}
	if s.scope != nil {
		key := s.scope.Tenant + " " + image.Reference
		fetching.Lock(key)
		defer fetching.Unlock(key) //nolint:errcheck // It is locked.
	}
	found, err := s.find(name)
	if image.Registry == "" || !lookup.IsNotFound(err) && (err != nil || !refresh) {
		return found, err
	}
	var foreign error // It may be a private image that this tenant's login opens too.
	if !lookup.IsMissing(err) {
		foreign = err
	}
	if err := j.judgePull(image); err != nil {
		return lookup.Object{}, err
	}
	if s.scope != nil {
		err = s.scope.Pull(image, platform, login())
		s.release() // A pull holds the name for all tenants, and the image may turn out to be this one's own.
	} else {
		err = s.daemon.Pull(image.Reference, platform, login())
	}
	if err != nil {
		return lookup.Object{}, cmp.Or(foreign, err)
	}
	return s.find(name)
}
