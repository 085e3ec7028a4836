package proxy

import (
	"io"
	"net/http"

	"bulkhead/proxy/buildkit"
	"bulkhead/proxy/dockerfile"
	"bulkhead/proxy/lookup"
	"bulkhead/proxy/refusal"
	"bulkhead/proxy/request"
	"bulkhead/proxy/route"
)

// confineBuild prepares a request for /build or /session, or one that could change what a build reads. It refuses a
// build if the policy has rules about images and would not get to see the build's images. For a tenant the policy makes
// that refusal, so that it can be waived.
func (x *exchange) confineBuild() (err error) {
	params := x.request.Params
	if r := x.request.Route; x.scope != nil && r.Changes && (r.Resource == route.Image || r == buildRoute) {
		if err := x.scope.ExcludeBuilds(x.input.Target); err != nil {
			return err
		}
	}
	switch operation := x.operation(); {
	case operation == "Session" && x.scope != nil:
		return buildkit.ConfineSession(x.request.Header, x.scope.Tenant)
	case operation != "ImageBuild":
	case x.scope != nil:
		if session := params.Text("session"); session != "" {
			params["session"], err = buildkit.SessionID(x.scope.Tenant, session)
		}
	case params.Text("version") == "2" && hasBuildRules(x.policy):
		return refusal.Forbidden("build-feature", "the policy has rules about images, and this client starts BuildKit in a way that hides them").
			WithHint("use docker buildx build or Docker 23 or later, or set DOCKER_BUILDKIT=0")
	case params.Text("remote") != "" && hasImageRules(x.policy):
		return refusal.Forbidden("build-feature", "the policy has rules about images, and the daemon would fetch this Dockerfile unseen").
			WithHint("download it, and build from the folder")
	}
	return err
}

// classicContext returns the function that copies a classic build's context with the images in its
// Dockerfile judged and pinned, and points the request at that. It returns nil if there is no need.
func (x *exchange) classicContext() func(io.Writer, io.Reader) error {
	params := x.request.Params
	if x.operation() != "ImageBuild" || params.Text("version") == "2" || params.Text("remote") != "" ||
		x.scope == nil && !hasImageRules(x.policy) {
		return nil
	}
	judge := &buildJudge{x: x, subject: x.subject, recorded: map[string]bool{recordKey("ImageBuild", x.decision): true}}
	name, refresh := params.Text("dockerfile"), params.Flag("pull")
	params["dockerfile"], params["pull"] = dockerfile.Name, false
	build := dockerfile.Build{Target: params.Text("target"), OnlyImages: x.scope == nil}
	build.Args, _ = params["buildargs"].(map[string]*string)
	build.Pin = func(name string, isBase bool) (string, error) {
		image, err := judge.classicImage(name, refresh)
		if err == nil && isBase {
			err = build.CheckTriggers(image.Details.Config.OnBuild)
		}
		if err == nil && isBase && x.scope != nil {
			err = x.scope.CheckBase(image)
		}
		return image.ID, err
	}
	return func(w io.Writer, upload io.Reader) error {
		return dockerfile.RewriteContext(w, upload, name, func(file *dockerfile.File) (string, error) {
			if x.scope != nil {
				if err := x.scope.ConfineDockerfile(file, &build); err != nil {
					return "", err
				}
			}
			return file.Rebuild(build)
		})
	}
}

func (j *buildJudge) classicImage(name string, refresh bool) (lookup.Object, error) {
	r := j.x.request
	image, err := request.ParseImage(name)
	if err == nil {
		err = j.judgeImage(*j.x.input, image)
	}
	if err != nil {
		return lookup.Object{}, err
	}
	store := j.openStore(j.x.ctx, nil)
	defer store.close()
	defer store.release() // The Dockerfile gets the id.
	return j.fetch(store, name, refresh, r.Params.Text("platform"), func() http.Header { return lookup.LoginFor(image.Registry, r.Header) })
}
