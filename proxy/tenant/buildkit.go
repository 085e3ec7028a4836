package tenant

import (
	"net/http"
	"slices"
	"strings"

	"bulkhead/proxy/lookup"
	"bulkhead/proxy/refusal"
	"bulkhead/proxy/request"
	"bulkhead/proxy/route"
)

// BuildKit resolves an image's name some time after the proxy has. If the name is gone by then, BuildKit pulls the
// image and stores unverified layers in the shared cache. So builds that read a name, and requests that remove or move
// it, must exclude each other. They do so as the two holders of a claim of this kind.
const (
	buildInput       route.Resource = "build input"
	reading, writing                = "reading", "writing"
)

// Freeze keeps the tenant from changing the name of one of its own images, until Release. A name such as "app" needs no
// such lock, because no tenant controls what the registry serves under it.
func (s *Scope) Freeze(name request.Image, image lookup.Object) error {
	if !s.owns(image) || name.Registry == "docker.io" && strings.HasPrefix(name.Repository, "library/") {
		return nil
	}
	if err := s.claimInputs(reading, familiar(name.Reference), s.allImages()); err != nil {
		return err
	}
	again, err := s.find(route.Image, familiar(name.Reference))
	if err == nil && again.ID != image.ID {
		return inUseByBuild()
	}
	return err
}

// allImages stands for every name of the tenant's, which a prune may remove.
func (s *Scope) allImages() string { return "all of " + s.Tenant }

func (s *Scope) claimInputs(holder string, names ...string) error {
	for _, name := range names {
		if s.claim(buildInput, name, holder) != nil {
			return inUseByBuild()
		}
	}
	return nil
}

// ExcludeBuilds keeps builds from reading the names that the request removes or moves, until Release.
func (s *Scope) ExcludeBuilds(target lookup.Object) error {
	r := s.Request
	switch operation := r.Route.Operation; {
	case operation == "ImageDelete" && slices.Contains(target.Details.RepoTags, familiar(r.Name)):
		return s.claimInputs(writing, append([]string{familiar(r.Name)}, target.Details.RepoDigests...)...)
	case operation == "ImageDelete", operation == "ImagePrune": // An id stands for every name that it has by then.
		return s.claimInputs(writing, s.allImages())
	case operation == "ImageCreate" && r.Params.Text("fromImage") != "":
		return s.claimInputs(writing, familiar(r.Params.Text("fromImage")))
	}
	tags, err := r.Tags()
	for _, tag := range tags {
		if err := s.claimInputs(writing, familiar(tag.Reference)); err != nil {
			return err
		}
	}
	return err
}

func inUseByBuild() error {
	return refusal.New(http.StatusConflict, "name-taken", "an image with a registry's name cannot be changed while a build reads it").
		WithHint("wait for the other request to end; a build needs another tag than the one in its FROM")
}
