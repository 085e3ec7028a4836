package tenant

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/registry"
	"github.com/go-json-experiment/json/jsontext"

	"bulkhead/proxy/lookup"
	"bulkhead/proxy/relay"
	"bulkhead/proxy/reply"
	"bulkhead/proxy/request"
	"bulkhead/proxy/route"
)

// A pulled image cannot be given a label. So one that needed a login gets a marker tag,
// markerRegistry/REPOSITORY/TENANT:ID, for each tenant that the registry has let in. The markers
// last as long as the image does. Until they are set, the ledger holds the same facts.
const (
	markerRegistry = "bulkhead.invalid/"
	markerPattern  = markerRegistry + "*/*"
)

func isMarker(name string) bool { return strings.HasPrefix(name, markerRegistry) }

func shortHash(text string) string { return fmt.Sprintf("%.12x", sha256.Sum256([]byte(text))) }

func markersOf(repository string) string { return markerRegistry + shortHash(repository) + "/" }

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
	names := namesOf(object)
	return slices.ContainsFunc(names, func(name string) bool {
		if strings.HasPrefix(name, "<none>") || isMarker(name) {
			return false
		}
		private, admitted := s.access(names, repositoryOf(name))
		return !private || admitted
	})
}

// access goes by repository, or pushing a public image to a private one would hide it from everybody.
func (s *Scope) access(names []string, repository string) (private, admitted bool) {
	for _, name := range names {
		if isMarker(name) {
			if rest, ok := strings.CutPrefix(name, markersOf(repository)); ok {
				private, admitted = true, admitted || strings.HasPrefix(rest, shortHash(s.Tenant)+":")
			}
		} else if pullers := s.Ledger.pullersOf(name); len(pullers) > 0 && repositoryOf(name) == repository {
			private, admitted = true, admitted || slices.Contains(pullers, s.Tenant)
		}
	}
	return private, admitted
}

// isPrivate reports whether the daemon has an image of this name, and whether that needed a login.
func (s *Scope) isPrivate(name string) (present, private bool, _ error) {
	image, err := s.Daemon.Find(route.Image, name)
	if lookup.IsMissing(err) {
		return false, false, nil
	}
	private, _ = s.access(namesOf(image), repositoryOf(name))
	return true, private, err
}

// admit comes before a pull. If the image needs a login, it checks the tenant's with the registry:
// the daemon would serve a digest that it already has without asking.
func (s *Scope) admit(name string, login http.Header) error {
	present, private, err := s.isPrivate(name)
	if err != nil || !private && (present || !hasCredentials(login)) {
		return err
	}
	if !private {
		if _, err := s.remoteDigest(name, nil); err == nil {
			return nil
		}
	}
	digest, err := s.remoteDigest(name, login)
	if err != nil {
		return err
	}
	byDigest := repositoryOf(name) + "@" + digest
	if !private {
		if present, private, err := s.isPrivate(byDigest); err != nil || present && !private {
			return err // The operator has shared it under another tag.
		}
	}
	for _, name := range []string{name, byDigest} {
		s.Ledger.addPuller(name, s.Tenant)
		s.unmarked = append(s.unmarked, name)
	}
	return nil
}

func (s *Scope) remoteDigest(name string, login http.Header) (string, error) {
	var remote struct {
		Descriptor struct {
			Digest string `json:"digest"`
		}
	}
	target := request.Target(s.Daemon.Version, "/distribution/"+name+"/json", nil)
	err := s.Daemon.Call(&relay.Message{Method: http.MethodGet, Target: target, Header: login}, &remote)
	if failure, ok := errors.AsType[*lookup.Error](err); ok {
		failure.Message = "pull " + name + ": " + failure.Message
	}
	return remote.Descriptor.Digest, err
}

// hasCredentials takes a header that it cannot read for a login. Clients send an empty one when they have none.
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

// markPulled moves the ledger's facts into marker tags. A name that is missing stays in the
// ledger unless the pull is known to have ended, since the daemon may yet complete it.
func (s *Scope) markPulled(ended bool) error {
	if len(s.unmarked) == 0 {
		return nil
	}
	aside, done := s.aside()
	defer done()
	for _, name := range s.unmarked {
		image, err := aside.Daemon.Find(route.Image, name)
		if lookup.IsMissing(err) && !ended {
			continue
		}
		if err == nil && image.Labels[ImageOwnerLabel] == "" {
			marker := url.Values{"repo": {markersOf(repositoryOf(name)) + shortHash(s.Tenant)}, "tag": {strings.TrimPrefix(image.ID, "sha256:")}}
			err = aside.Daemon.Act("/images/"+image.ID+"/tag", marker, nil)
		}
		if err != nil && !lookup.IsMissing(err) {
			return err
		}
		s.Ledger.removePuller(name, s.Tenant)
	}
	s.unmarked = nil
	return nil
}

// markingBody sets the markers before the client sees the end of its pull.
type markingBody struct {
	io.ReadCloser
	scope *Scope
}

func (b markingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		if err := b.scope.markPulled(true); err != nil {
			return n, err
		}
	}
	return n, err
}

// listMarkersToo is for a list that is filtered by name, in which the daemon shows only the names that match.
func (s *Scope) listMarkersToo() {
	const filterParamRemoved = 41
	r := s.Request
	if filters := r.Params.Filters(); len(filters["reference"]) > 0 || r.Params.Text("filter") != "" && r.Version < filterParamRemoved {
		filters["reference"] = append(filters["reference"], markerPattern)
	}
}

func (l *Ledger) pullersOf(name string) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.pullers[name]
}

func (l *Ledger) addPuller(name, tenant string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pullers[name] = append(slices.Clip(l.pullers[name]), tenant)
}

// removePuller removes one entry: the tenant's other pulls of the name may still be running.
func (l *Ledger) removePuller(name, tenant string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.Index(l.pullers[name], tenant); i >= 0 {
		l.pullers[name] = slices.Delete(slices.Clone(l.pullers[name]), i, i+1)
	}
	if len(l.pullers[name]) == 0 {
		delete(l.pullers, name)
	}
}
