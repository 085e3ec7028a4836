package buildkit

import (
	"net/http"
	"path"
	"strings"

	gateway "github.com/moby/buildkit/frontend/gateway/pb"
	"github.com/moby/buildkit/solver/pb"
	srctypes "github.com/moby/buildkit/source/types"

	"bulkhead/internal/lazy"
	"bulkhead/proxy/refusal"
	"bulkhead/proxy/request"
)

// namespaceAttr means nothing to the daemon. It makes the digests in a tenant's graph its own: the
// daemon runs equal ops of concurrent builds once, with the logs and the sessions of all of them.
const namespaceAttr = "bulkhead.namespace"

// upload is how a client names an archive that the daemon is to read from its session.
var upload = lazy.Regexp(`^http://buildkit-session/[a-zA-Z0-9]+$`)

// judgeSource decides on a source, rewrites it, and returns the platform to read it for.
func (c *call) judgeSource(source *pb.SourceOp, platform *pb.Platform) (_ *pb.Platform, err error) {
	if source.Attrs == nil {
		source.Attrs = map[string]string{}
	}
	if err := c.namespace.confineSource(source); err != nil {
		return nil, err
	}
	switch scheme, name, _ := strings.Cut(source.Identifier, "://"); scheme {
	case srctypes.DockerImageScheme:
		return c.judgeImage(name, source, platform)
	case srctypes.LocalScheme:
		return platform, nil
	case srctypes.GitScheme, srctypes.HTTPScheme, srctypes.HTTPSScheme, srctypes.OCIScheme:
		if file := source.Attrs[pb.AttrHTTPFilename]; file != "" && (file != path.Base(file) || file == "..") {
			return nil, refusal.Malformed("the name %.200q of a download is a path", file)
		}
		if upload.MatchString(source.Identifier) {
			return platform, nil
		}
		r := c.request
		r.Build.Source = Source{scheme, location(source)}
		return platform, c.build.guard.Judge(r)
	default:
		return nil, unjudgeable("the proxy does not know sources of the kind %.40q", scheme)
	}
}

// location is what the daemon will fetch, without a login.
func location(source *pb.SourceOp) string {
	address := source.Identifier
	if full := source.Attrs[pb.AttrFullRemoteURL]; full != "" && strings.HasPrefix(address, srctypes.GitScheme+"://") {
		address = full
	}
	scheme, rest, isURL := strings.Cut(address, "://")
	if !isURL {
		return address
	}
	authority := rest[:strings.IndexAny(rest+"/", "/?#")]
	return scheme + "://" + rest[strings.LastIndex(authority, "@")+1:]
}

func (n namespace) confineSource(source *pb.SourceOp) (err error) {
	if n == "" {
		return nil
	}
	source.Attrs[namespaceAttr] = string(n)
	for _, key := range []string{pb.AttrLocalSessionID, pb.AttrOCILayoutSessionID} {
		if value, ok := source.Attrs[key]; ok {
			if source.Attrs[key], err = n.sessionAttr(value); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *call) judgeImage(name string, source *pb.SourceOp, platform *pb.Platform) (*pb.Platform, error) {
	image, err := request.ParseImage(name)
	if err != nil {
		return nil, err
	} else if image.Registry == "" {
		return nil, refusal.Malformed("BuildKit cannot read an image by its id").WithHint("give it a tag, and use that")
	}
	use := ImageUse{
		Image: image, Pull: source.Attrs[pb.AttrImageResolveMode] == pb.AttrImageResolveModeForcePull,
		Login: func() http.Header { return c.proxy.login(c.ctx, c.build.session, image.Registry) },
	}
	if platform != nil {
		use.Platform = new(platform.Spec())
	}
	present, err := c.build.guard.Read(c.request, use)
	if err != nil {
		return nil, err
	}
	source.Identifier = srctypes.DockerImageScheme + "://" + image.Reference
	if present != nil {
		source.Attrs[pb.AttrImageResolveMode], platform = pb.AttrImageResolveModePreferLocal, pb.PlatformFromSpec(*present)
	}
	return platform, nil
}

func (c *call) resolveSourceMeta(request *gateway.ResolveSourceMetaRequest) error {
	if request.Source == nil {
		return refusal.Malformed("the request names no source")
	}
	if err := checkSourcePolicies(request.SourcePolicies...); err != nil {
		return err
	}
	source, isImage := request.Source, strings.HasPrefix(request.Source.Identifier, srctypes.DockerImageScheme+"://")
	if isImage && request.ResolveMode != "" {
		if source.Attrs == nil {
			source.Attrs = map[string]string{}
		}
		source.Attrs[pb.AttrImageResolveMode] = request.ResolveMode
	}
	var err error
	if request.Platform, err = c.judgeSource(source, request.Platform); err != nil {
		return err
	}
	if isImage {
		request.ResolveMode = source.Attrs[pb.AttrImageResolveMode]
	}
	return c.forward(request)
}

// resolveImageConfig is the older form of resolveSourceMeta.
func (c *call) resolveImageConfig(request *gateway.ResolveImageConfigRequest) (err error) {
	if err := checkSourcePolicies(request.SourcePolicies...); err != nil {
		return err
	}
	// A daemon that knows no other kind of resolver would ask the registry, so the name is judged as an image too.
	if request.ResolverType != 0 {
		layout := &pb.SourceOp{Identifier: srctypes.OCIScheme + "://" + request.Ref}
		if _, err := c.judgeSource(layout, nil); err != nil {
			return err
		}
	}
	source := &pb.SourceOp{Attrs: map[string]string{pb.AttrImageResolveMode: request.ResolveMode}}
	if request.Platform, err = c.judgeImage(request.Ref, source, request.Platform); err != nil {
		return err
	}
	request.Ref = strings.TrimPrefix(source.Identifier, srctypes.DockerImageScheme+"://")
	request.ResolveMode = source.Attrs[pb.AttrImageResolveMode]
	if request.SessionID, err = c.namespace.id(request.SessionID); err != nil {
		return err
	}
	return c.forward(request)
}
