// Package tenant keeps the tenants of one daemon apart.
//
// What a tenant makes carries its name in a label, so the daemon holds all the state. An object
// without that label answers as if it did not exist, except for images that no tenant made.
// Names stay global: a tenant can learn that one is taken.
package tenant

import (
	"net/http"
	"slices"
	"strings"

	"bulkhead/internal/lazy"
	"bulkhead/proxy/firewall"
	"bulkhead/proxy/lookup"
	"bulkhead/proxy/refusal"
	"bulkhead/proxy/request"
	"bulkhead/proxy/route"
)

// The reserved labels. Images have their own, because a container inherits its image's labels:
// one that the operator starts from a tenant's image must not become the tenant's.
const (
	OwnerLabel          = "bulkhead.owner"
	ImageOwnerLabel     = "bulkhead.image-owner"
	DefaultNetworkLabel = "bulkhead.default-network"
)

var (
	reservedLabels = []string{OwnerLabel, ImageOwnerLabel, DefaultNetworkLabel}
	tenantName     = lazy.Regexp(`^[a-zA-Z0-9][a-zA-Z0-9_.@-]{0,62}$`)
	idLike         = lazy.Regexp(`^/?[0-9a-f]{12,}$`)
)

// CheckName refuses what cannot be a tenant's name.
func CheckName(name string) error {
	if !tenantName.MatchString(name) {
		return refusal.Forbidden("identity", "the tenant name %.80q is not 1 to 63 letters, digits and _.@-", name)
	}
	return nil
}

// Scope is one tenant's view of the daemon, for one request. Call Release after the reply.
type Scope struct {
	Tenant  string
	Daemon  lookup.Daemon
	Ledger  *Ledger
	Request *request.Request
	Settings

	claimed    []name
	newVolumes []string
	pulls      *privatePuller // nil until the request pulls
	copies     *copyGuard     // nil until Provide
}

// Settings are the operator's choices for the tenants of one listener.
type Settings struct {
	// PublishAddress is where a port is published if the request names no address.
	PublishAddress string
	// SocketDir holds the sockets for tenants' containers, each named TENANT.sock.
	SocketDir string
	// TagPrefixes are the registries' names that tenants may give their images.
	TagPrefixes []string
	// PidsLimit is for a container that names none. Zero is no limit.
	PidsLimit int64
	// TrustCopies is for a daemon whose distribution has patched its races.
	TrustCopies bool
	// Firewall is nil where tenants' containers may reach the host.
	Firewall *firewall.Firewall
}

// Find resolves a name among what the tenant may see.
func (s *Scope) Find(kind route.Resource, name string) (lookup.Object, error) {
	switch kind {
	case route.Network:
		return s.findNetwork(name, s.Request.Route.Changes)
	case route.Image:
		return s.findImage(name)
	case route.Volume:
		return s.hold(kind, name)
	}
	return s.find(kind, name)
}

func (s *Scope) find(kind route.Resource, name string) (lookup.Object, error) {
	object, err := s.Daemon.Find(kind, name)
	switch {
	case err != nil:
		return lookup.Object{}, err
	case s.owns(object):
		s.Ledger.remember(s.Tenant, object)
	case !s.isShared(object):
		return lookup.Object{}, foreign(kind, name)
	case isMarker(object.Name):
		object.Details.RepoTags = slices.DeleteFunc(object.Details.RepoTags, isMarker)
		object = object.Details.Object(kind)
	}
	return object, nil
}

func foreign(kind route.Resource, name string) error {
	notFound := lookup.NotFound(kind, name)
	notFound.Foreign = true
	return notFound
}

// hold finds a volume or tag, and locks its name against other tenants until Release. These objects have no id to
// forward, so without the lock a tenant could delete its own object and have the name refer to another tenant's.
func (s *Scope) hold(kind route.Resource, name string) (lookup.Object, error) {
	object, err := s.find(kind, name)
	if err != nil || !s.owns(object) {
		return object, err
	}
	if err := s.claim(kind, name, s.Tenant); err != nil {
		return lookup.Object{}, err
	}
	return s.find(kind, name)
}

// reserve is like hold, for a name that the request will create if it is missing. In that case it returns the zero
// Object. It looks the name up before locking it, so that nobody can block a name that another tenant uses.
func (s *Scope) reserve(kind route.Resource, name, holder string) (lookup.Object, error) {
	object, err := s.find(kind, name)
	if lookup.IsMissing(err) || err == nil && s.owns(object) {
		if err == nil {
			holder = s.Tenant
		}
		if err = s.claim(kind, name, holder); err == nil {
			object, err = s.find(kind, name)
		}
	}
	if lookup.IsMissing(err) {
		return lookup.Object{}, nil
	}
	return object, err
}

func taken(kind route.Resource, name string) error {
	return refusal.New(http.StatusConflict, "name-taken", "the %s name %q is in use outside this tenant", kind, name).
		WithHint("choose another name (compose: another project name, with -p)")
}

func (s *Scope) owns(object lookup.Object) bool {
	if object.Kind == route.Image {
		return object.Labels[ImageOwnerLabel] == s.Tenant
	}
	return object.Labels[OwnerLabel] == s.Tenant || object.Kind == route.Network && object.Labels[DefaultNetworkLabel] == s.Tenant
}

// label returns the labels with the owner set. A client may repeat what it has read, and nothing else.
func (s *Scope) label(labels map[string]string) (map[string]string, error) {
	for _, key := range reservedLabels {
		if value := labels[key]; value != "" && value != s.Tenant {
			return nil, reservedLabel(key)
		}
		delete(labels, key)
	}
	if labels == nil {
		labels = map[string]string{}
	}
	labels[OwnerLabel] = s.Tenant
	return labels, nil
}

func reservedLabel(key string) error {
	return refusal.Forbidden("reserved-label", "the label %s says who owns an object", key).WithHint("leave it out")
}

// checkNewName refuses a name that would shadow another object's id. A short name that is the prefix of no id is
// allowed, because Testcontainers for Node names its networks that way.
func (s *Scope) checkNewName(kind route.Resource, name string) error {
	if !idLike.MatchString(name) {
		return nil
	}
	const idLength = 64
	digits := strings.TrimPrefix(name, "/")
	object, err := s.Daemon.Find(kind, name)
	if len(digits) >= idLength || strings.HasPrefix(object.ID, digits) {
		return refusal.Forbidden("id-like-name", "the name %q could pass for an id", name).WithHint("add a letter beyond f")
	}
	if lookup.IsMissing(err) {
		return nil
	}
	return err
}

// IsTenantsNetwork reports whether a network with these labels belongs to some tenant.
func IsTenantsNetwork(labels map[string]string) bool {
	return labels[OwnerLabel] != "" || labels[DefaultNetworkLabel] != ""
}
