package tenant

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/docker/docker/api/types/registry"
	"github.com/go-json-experiment/json/jsontext"

	"bulkhead/proxy/lookup"
	"bulkhead/proxy/relay"
	"bulkhead/proxy/reply"
	"bulkhead/proxy/request"
	"bulkhead/proxy/route"
)

// A pulled image cannot be given a label. So one that needed a login gets a marker tag,
// markerRegistry/REGISTRY/REPOSITORY/TENANT:ID, for each tenant that the registry has let in. The markers
// last as long as the image does. Until they are set, a privatePull holds the same facts.
const (
	markerRegistry = "bulkhead.invalid/"
	markerPattern  = markerRegistry + "*/*/*"
)

func isMarker(name string) bool { return strings.HasPrefix(name, markerRegistry) }

func shortHash(text string) string { return fmt.Sprintf("%.12x", sha256.Sum256([]byte(text))) }

// An admission is a tenant's right to a repository's image, with each part hashed.
type admission struct{ registry, repository, tenant string }

func admissionTo(name, tenant string) admission {
	var registry string
	if named, err := reference.ParseNormalizedNamed(name); err == nil {
		registry = reference.Domain(named)
	}
	return admission{shortHash(registry), shortHash(repositoryOf(name)), shortHash(tenant)}
}

func (a admission) marker() string {
	return markerRegistry + path.Join(a.registry, a.repository, a.tenant)
}

// access holds the admissions to one image: those in its markers, and those of pulls that have yet to set theirs.
type access struct{ marked, pending []admission }

func (l *Ledger) accessTo(image lookup.Object) (a access) {
	pulls := l.privatePulls()
	for _, name := range namesOf(image) {
		if parts := strings.Split(repositoryOf(name), "/"); isMarker(name) && len(parts) == 4 {
			a.marked = append(a.marked, admission{parts[1], parts[2], parts[3]})
		}
		for _, pull := range pulls {
			if slices.Contains(pull.names, name) && !pull.wasShared(image.ID) {
				a.pending = append(a.pending, admissionTo(name, pull.tenant))
			}
		}
	}
	return a
}

// trusts reports whether a name in this registry shows that the registry has the image. Docker downloads no image
// that it has, so anyone who knows a private image's id could name it in a registry of their own. That leaves
// the registry that it came from, and Docker Hub, which takes no manifest without its contents.
func (a access) trusts(registry string) bool {
	if registry == shortHash("docker.io") {
		return true
	}
	if len(a.marked) > 0 {
		return slices.ContainsFunc(a.marked, func(m admission) bool { return m.registry == registry })
	}
	return !slices.ContainsFunc(a.pending, func(p admission) bool { return p.registry != registry })
}

// isPrivate goes by repository, or a private copy of a public image would hide it from everybody.
func (a access) isPrivate(repository string) bool {
	return slices.ContainsFunc(slices.Concat(a.marked, a.pending), func(other admission) bool { return other.repository == repository })
}

func (a access) admits(name, tenant string) bool {
	if len(a.marked)+len(a.pending) == 0 {
		return true
	}
	wanted := admissionTo(name, tenant)
	return a.trusts(wanted.registry) && (!a.isPrivate(wanted.repository) || slices.Contains(a.marked, wanted) || slices.Contains(a.pending, wanted))
}

var hideMarkers = reply.Each(reply.Func(func(tag jsontext.Value) (jsontext.Value, error) {
	if len(tag) > len(markerRegistry) && isMarker(string(tag[1:len(markerRegistry)+1])) {
		return nil, nil
	}
	return tag, nil
}))

// repositoryOf takes the tag or digest off a name as the daemon writes it.
func repositoryOf(name string) string {
	if repository, _, isDigest := strings.Cut(name, "@"); isDigest {
		return repository
	}
	return name[:max(strings.LastIndex(name, ":"), 0)]
}

func namesOf(image lookup.Object) []string {
	return slices.Concat(image.Details.RepoTags, image.Details.RepoDigests)
}

// isShared holds for an image that has no owner, and a name that the tenant may use. One without a name is a step of somebody's build.
func (s *Scope) isShared(object lookup.Object) bool {
	if object.Kind != route.Image || object.Labels[ImageOwnerLabel] != "" {
		return false
	}
	access := s.Ledger.accessTo(object)
	return slices.ContainsFunc(namesOf(object), func(name string) bool {
		return !strings.HasPrefix(name, "<none>") && !isMarker(name) && access.admits(name, s.Tenant)
	})
}

// isPrivate reports whether the daemon has an image of this name, and whether that needed a login.
// The tenant's own image does not count, since a pull replaces it.
func (p *privatePuller) isPrivate(name string) (present, private bool, _ error) {
	image, err := p.scope.Daemon.Find(route.Image, name)
	if lookup.IsMissing(err) || err == nil && p.scope.owns(image) {
		return false, false, nil
	}
	return true, p.scope.Ledger.accessTo(image).isPrivate(shortHash(repositoryOf(name))), err
}

// admit runs before a pull. If the image needs a login, it checks the tenant's login with the registry, because the
// daemon would serve a digest that it already has without asking.
func (p *privatePuller) admit(name string, login http.Header) error {
	present, private, err := p.isPrivate(name)
	if err != nil || !private && (present || !hasCredentials(login)) {
		return err
	}
	if !private {
		if _, err := p.remoteDigest(name, nil); err == nil {
			return nil
		}
	}
	digest, err := p.remoteDigest(name, login)
	if err != nil {
		return err
	}
	byDigest := repositoryOf(name) + "@" + digest
	if !private {
		if present, private, err := p.isPrivate(byDigest); err != nil || present && !private {
			return err // The operator has shared it under another tag.
		}
	}
	return p.beginPrivatePull(name, byDigest)
}

func (p *privatePuller) remoteDigest(name string, login http.Header) (string, error) {
	var remote struct {
		Descriptor struct {
			Digest string `json:"digest"`
		}
	}
	target := request.Target(p.scope.Daemon.Version, "/distribution/"+name+"/json", nil)
	err := p.scope.Daemon.Call(&relay.Message{Method: http.MethodGet, Target: target, Header: login}, &remote)
	if failure, ok := errors.AsType[*lookup.Error](err); ok {
		failure.Message = "pull " + name + ": " + failure.Message
	}
	return remote.Descriptor.Digest, err
}

// hasCredentials treats a header that it cannot parse as a login. Clients send an empty one when they have no login.
func hasCredentials(login http.Header) bool {
	header := login.Get("X-Registry-Auth")
	if header == "" {
		return false
	}
	var auth registry.AuthConfig
	text, err := base64.URLEncoding.DecodeString(header)
	if err != nil || json.Unmarshal(text, &auth) != nil {
		return true
	}
	return auth.Username+auth.Password+auth.Auth+auth.IdentityToken+auth.RegistryToken != ""
}

// listMarkersToo is for a list that is filtered by name, in which the daemon shows only the names that match.
func (s *Scope) listMarkersToo() {
	const filterParamRemoved = 41
	r := s.Request
	if filters := r.Params.Filters(); len(filters["reference"]) > 0 || r.Params.Text("filter") != "" && r.Version < filterParamRemoved {
		filters["reference"] = append(filters["reference"], markerPattern)
	}
}
