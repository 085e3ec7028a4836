package request

import (
	"strings"

	"github.com/distribution/reference"

	"bulkhead/proxy/body"
	"bulkhead/proxy/refusal"
	"bulkhead/proxy/route"
)

// Image is a normalized reference. An image named by its full id has only Reference and Digest.
type Image struct {
	Reference  string `json:"reference"`  // docker.io/library/redis:7
	Registry   string `json:"registry"`   // docker.io
	Repository string `json:"repository"` // library/redis
	Tag        string `json:"tag"`        // 7
	Digest     string `json:"digest"`
}

// ParseImage normalizes a reference as the daemon does: no registry is Docker Hub, and no tag is latest.
func ParseImage(name string) (Image, error) {
	parsed, err := reference.ParseAnyReference(name)
	if err != nil {
		return Image{}, refusal.Malformed("invalid reference format: %.300q is not the name of an image", name)
	}
	var image Image
	if digested, ok := parsed.(reference.Digested); ok {
		image.Digest = digested.Digest().String()
	}
	if named, ok := parsed.(reference.Named); ok {
		parsed = reference.TagNameOnly(named)
		image.Registry, image.Repository = reference.Domain(named), reference.Path(named)
	}
	if tagged, ok := parsed.(reference.Tagged); ok {
		image.Tag = tagged.Tag()
	}
	image.Reference = parsed.String()
	return image, nil
}

// Retag returns the image of the same repository with another tag, or with a digest. "" changes nothing.
func (i Image) Retag(tag string) (Image, error) {
	switch name := i.Registry + "/" + i.Repository; {
	case tag == "":
		return i, nil
	case strings.Contains(tag, ":"):
		return ParseImage(name + "@" + tag)
	default:
		return ParseImage(name + ":" + tag)
	}
}

// Image returns the image that the request runs, pulls or names in its path, or the registry that it
// logs in to or searches. It is the zero value if there is none.
func (r *Request) Image() (Image, error) {
	switch b := r.Body.(type) {
	case *body.ContainerCreate:
		return ParseImage(b.Image)
	case *body.Auth:
		return Image{Registry: RegistryOf(b.ServerAddress)}, nil
	}
	switch r.Route.Operation {
	case "ImageCreate":
		return parseTagged(r.Params.Text("fromImage"), r.Params.Text("tag"))
	case "ImagePush":
		return parseTagged(r.Name, r.Params.Text("tag"))
	case "ImageSearch":
		host, _, hasSlash := strings.Cut(r.Params.Text("term"), "/")
		if !hasSlash || !strings.ContainsAny(host, ".:") && host != "localhost" {
			host = ""
		}
		return Image{Registry: RegistryOf(host)}, nil
	}
	if r.Route.Named() && (r.Route.Resource == route.Image || r.Route.Resource == route.Registry) {
		return ParseImage(r.Name)
	}
	return Image{}, nil
}

// Tags returns the names that a build, commit, import or tag would give to an image.
func (r *Request) Tags() ([]Image, error) {
	names, tag := r.Params.List("t"), ""
	if repo := r.Params.Text("repo"); repo != "" {
		names, tag = []string{repo}, r.Params.Text("tag")
	}
	var tags []Image
	for _, name := range names {
		image, err := parseTagged(name, tag)
		if err != nil {
			return nil, err
		}
		tags = append(tags, image)
	}
	return tags, nil
}

func parseTagged(name, tag string) (Image, error) {
	if name == "" {
		return Image{}, nil
	}
	image, err := ParseImage(name)
	if err != nil {
		return image, err
	}
	return image.Retag(tag)
}

// RegistryOf returns the registry at a login's server address.
func RegistryOf(address string) string {
	host, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(address, "https://"), "http://"), "/")
	if host == "" || host == "index.docker.io" || host == "registry-1.docker.io" {
		return "docker.io"
	}
	return host
}
