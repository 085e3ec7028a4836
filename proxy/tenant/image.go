package tenant

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/distribution/reference"

	"bulkhead/proxy/body"
	"bulkhead/proxy/dockerfile"
	"bulkhead/proxy/lookup"
	"bulkhead/proxy/refusal"
	"bulkhead/proxy/route"
)

// familiar is how the daemon writes a name, such as redis:7, and so the key for claims. An id stays as it is.
func familiar(name string) string {
	if named, err := reference.ParseDockerRef(name); err == nil {
		return reference.FamiliarString(named)
	}
	return name
}

// namesRepository holds for a name without a tag, which some operations take to mean every tag.
func namesRepository(name string) bool {
	named, err := reference.ParseNormalizedNamed(name)
	return err == nil && reference.IsNameOnly(named)
}

func (s *Scope) findImage(name string) (lookup.Object, error) {
	image, err := s.hold(route.Image, familiar(name))
	if lookup.IsMissing(err) && namesRepository(name) && strings.Trim(name, "0123456789abcdef") == "" {
		return s.find(route.Image, name) // It may be the start of an id.
	}
	return image, err
}

// stableName keeps a name that is held or cannot move, and replaces the start of an id, which a new tag could shadow.
func stableName(name string, image lookup.Object) string {
	if strings.Contains(name, "@") || slices.Contains(image.Details.RepoTags, familiar(name)) {
		return name
	}
	return image.ID
}

func sharedImage(name string) *refusal.Error {
	return refusal.Forbidden("shared-image", "%q is an image that all tenants share, and none may change", name).
		WithHint("build your own FROM it, under a name of your own")
}

func (s *Scope) confineImage(target lookup.Object) error {
	r := s.Request
	if target.Kind == route.Image && r.Route.Changes && !s.owns(target) {
		return sharedImage(r.Name)
	}
	switch operation := r.Route.Operation; {
	case operation == "ImageGet", operation == "ImageGetAll":
		return s.confineSave()
	case operation == "ImagePush":
		return requireTag(r.Name, r.Params.Text("tag"))
	case operation == "ImageCreate" && r.Params.Text("fromImage") != "":
		return s.confinePull()
	case operation == "ImageCreate", operation == "ImageCommit":
		if err := s.labelThroughChanges(); err != nil {
			return err
		}
	case operation == "ImageTag":
		r.Name = target.ID // A pull can move its name to an image that nobody owns.
	case target.Kind == route.Image:
		r.Name = stableName(r.Name, target)
	}
	return s.reserveTags()
}

func requireTag(name, tag string) error {
	if tag == "" && namesRepository(name) {
		return refusal.Forbidden("all-tags", "without a tag, %q means every tenant's tags of it", name).WithHint("name one tag")
	}
	return nil
}

// reserveTags lets a request move only tags that are new or the tenant's own.
func (s *Scope) reserveTags() error {
	tags, err := s.Request.Tags()
	for _, tag := range tags {
		name := familiar(tag.Reference)
		switch image, err := s.reserve(route.Image, name, s.Tenant); {
		case lookup.IsNotFound(err):
			return taken(route.Image, name)
		case err != nil:
			return err
		case s.isShared(image):
			return sharedImage(name)
		}
		if err := s.checkTag(tag); err != nil {
			return err
		}
	}
	return err
}

func (s *Scope) labelInstruction() string {
	return `LABEL ` + ImageOwnerLabel + `="` + s.Tenant + `" ` + OwnerLabel + `=""`
}

// labelThroughChanges adds the last of the changes, which the daemon reads as one Dockerfile.
func (s *Scope) labelThroughChanges() error {
	if config, ok := s.Request.Body.(*body.Config); ok {
		if _, err := s.label(maps.Clone(config.Labels)); err != nil {
			return err
		}
	}
	var changes []string
	if text := strings.Join(s.Request.Params.List("changes"), "\n"); text != "" {
		file, err := dockerfile.Parse(text)
		if err != nil {
			return err
		}
		if err := checkLabels(file); err != nil {
			return err
		}
		changes = file.Lines()
	}
	s.Request.Params["changes"] = append(changes, s.labelInstruction())
	return nil
}

// confineSave replaces a repository's name with those of its tags that the tenant may see.
func (s *Scope) confineSave() error {
	r := s.Request
	given := r.Params.List("names")
	if r.Route.Named() {
		given = []string{r.Name}
		r.Route, r.Name = route.Match(http.MethodGet, "/images/get")
	}
	var pinned []string
	for _, name := range given {
		tags, err := s.tagsOf(name)
		if err != nil {
			return err
		}
		for _, tag := range tags {
			image, err := s.findImage(tag)
			if err != nil {
				return err
			}
			if tag = stableName(tag, image); tag != image.ID {
				tag = familiar(tag)
			}
			pinned = append(pinned, tag)
		}
	}
	r.Params["names"] = pinned
	return nil
}

// tagsOf returns a repository's visible tags, or else just the name.
func (s *Scope) tagsOf(name string) (tags []string, err error) {
	if namesRepository(name) {
		repository := strings.TrimSuffix(familiar(name), ":latest")
		var images []lookup.Details
		err = s.Daemon.Get("/images/json", url.Values{"filters": {`{"reference":{"` + repository + `":true,"` + markerPattern + `":true}}`}}, &images)
		for _, image := range images {
			if s.sees(image.Object(route.Image)) {
				tags = append(tags, slices.DeleteFunc(image.RepoTags, func(tag string) bool { return !strings.HasPrefix(tag, repository+":") })...)
			}
		}
	}
	if len(tags) == 0 {
		tags = []string{name}
	}
	return tags, err
}

func (s *Scope) sees(object lookup.Object) bool { return s.owns(object) || s.isShared(object) }
