package tenant

import (
	"cmp"
	"errors"
	"net/http"
	"slices"

	"bulkhead/proxy/lookup"
	"bulkhead/proxy/refusal"
	"bulkhead/proxy/request"
	"bulkhead/proxy/route"
)

// everyone holds the claim on a tag that is being pulled, since any tenant may pull it at the same time.
const everyone = ""

func (s *Scope) confinePull() error {
	r := s.Request
	if err := requireTag(r.Params.Text("fromImage"), r.Params.Text("tag")); err != nil {
		return err
	}
	image, err := r.Image()
	if err == nil {
		r.Params["fromImage"], err = s.whatToPull(image, r.Header)
	}
	delete(r.Params, "tag")
	return err
}

// whatToPull returns a reference whose pull moves no tag that others use. A shared image is
// pulled by the digest that it already has, and only if the registry still has that under its tag.
func (s *Scope) whatToPull(image request.Image, login http.Header) (string, error) {
	name := familiar(image.Reference)
	if s.pulls == nil {
		s.pulls = &privatePuller{scope: s}
	}
	if err := s.pulls.admit(name, login); err != nil {
		return "", err
	}
	if image.Digest != "" {
		return name, nil
	}
	present, err := s.reserve(route.Image, name, everyone)
	if lookup.IsNotFound(err) {
		return "", taken(route.Image, name)
	} else if err != nil || !s.isShared(present) {
		return name, err
	}
	digest, err := s.pulls.remoteDigest(name, login)
	if err != nil {
		return "", err
	}
	if current, err := image.Retag(digest); err == nil && slices.Contains(present.Details.RepoDigests, familiar(current.Reference)) {
		return familiar(current.Reference), nil
	}
	return "", refusal.Forbidden("shared-image", "the pull would replace %q, an image that all tenants share", name).
		WithHint("pull it by its digest or by a more exact tag, or ask the operator to update it")
}

// Pull fetches an image for a build, unless that would move a tag that others use.
func (s *Scope) Pull(image request.Image, platform string, login http.Header) error {
	name, err := s.whatToPull(image, login)
	if err != nil {
		return err
	}
	err = s.Daemon.Pull(name, platform, login)
	_, ended := errors.AsType[*lookup.Error](err)
	return cmp.Or(err, s.pulls.markPulled(ended || err == nil))
}
