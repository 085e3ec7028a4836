package tenant

import (
	"encoding/base64"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"bulkhead/proxy/body"
	"bulkhead/proxy/dockerfile"
	"bulkhead/proxy/lookup"
	"bulkhead/proxy/refusal"
	"bulkhead/proxy/request"
	"bulkhead/proxy/route"
)

func (s *Scope) confineBuild() error {
	params := s.Request.Params
	given, _ := params["labels"].(map[string]string)
	labels, err := s.label(given)
	if err != nil {
		return err
	}
	labels[OwnerLabel], labels[ImageOwnerLabel] = "", s.Tenant
	params["labels"] = labels
	params["rm"], params["forcerm"] = true, true // A step's container has no owner, so the tenant could not remove it.

	mode := params.Text("networkmode")
	if _, err := s.pinNetworkMode(&mode); err != nil {
		return err
	}
	params["networkmode"] = mode

	caches, _ := params["cachefrom"].(body.Strings)
	var visible body.Strings
	for _, name := range caches {
		if id, err := s.idOf(route.Image, name); err == nil {
			visible = append(visible, id)
		} else if !lookup.IsNotFound(err) { // The daemon skips a missing one too.
			return err
		}
	}
	params["cachefrom"] = visible
	return s.reserveTags()
}

// BuildContext returns the function that copies a classic build's context with its Dockerfile
// rebuilt, and points the request at that. It asks judge about each image before it is used.
// It returns nil for any other request; a BuildKit or remote build is for the policy to refuse.
func (s *Scope) BuildContext(judge func(request.Image) error) func(io.Writer, io.Reader) error {
	params := s.Request.Params
	if s.Request.Route.Operation != "ImageBuild" || params.Text("version") == "2" || params.Text("remote") != "" {
		return nil
	}
	name, refresh := params.Text("dockerfile"), params.Flag("pull")
	params["dockerfile"], params["pull"] = dockerfile.Name, false
	// Each stage begins with the tenant's label, which also keeps the build cache of each tenant apart.
	build := dockerfile.Build{Target: params.Text("target"), Prologue: s.labelInstruction()}
	build.Args, _ = params["buildargs"].(map[string]*string)
	build.Pin = func(name string, isBase bool) (string, error) {
		image, err := s.imageForBuild(name, refresh, judge)
		if err == nil && isBase {
			err = dockerfile.CheckTriggers(image.Details.Config.OnBuild)
			// Triggers run before the prologue, with the labels of the base.
			if len(image.Details.Config.OnBuild) > 0 && image.Labels[OwnerLabel] != "" && image.Labels[OwnerLabel] != s.Tenant {
				err = reservedLabel(OwnerLabel)
			}
		}
		return image.ID, err
	}
	return func(w io.Writer, upload io.Reader) error {
		return dockerfile.RewriteContext(w, upload, name, func(file *dockerfile.File) (string, error) {
			if err := checkLabels(file); err != nil {
				return "", err
			}
			return file.Rebuild(build)
		})
	}
}

// checkLabels keeps a step's container from posing as another tenant's. The
// proxy's own labels, which are set last, win only in the final image.
func checkLabels(file *dockerfile.File) error {
	for _, key := range file.Labels() {
		if strings.Contains(key, "$") {
			return refusal.Forbidden("dockerfile", "the key of a LABEL may not hold a variable").WithHint("write it out")
		}
		if key = unquote(key); slices.Contains(reservedLabels, key) {
			return reservedLabel(key)
		}
	}
	return nil
}

var unquote = strings.NewReplacer(`"`, "", "'", "", `\`, "", "`", "").Replace

// imageForBuild pulls a missing image itself, since the daemon would use it unseen.
func (s *Scope) imageForBuild(name string, refresh bool, judge func(request.Image) error) (lookup.Object, error) {
	image, err := request.ParseImage(name)
	if err == nil {
		err = judge(image)
	}
	if err != nil {
		return lookup.Object{}, err
	}
	aside, done := s.aside()
	defer done()
	found, err := aside.findImage(name)
	if image.Registry == "" || !lookup.IsMissing(err) && (err != nil || !refresh) {
		return found, err
	}
	if err := aside.pull(image, loginFor(image.Registry, s.Request.Header)); err != nil {
		return lookup.Object{}, err
	}
	return aside.findImage(name)
}

// loginFor picks a pull's login from those that came with a build. Like the daemon, it ignores a broken header.
func loginFor(registry string, build http.Header) http.Header {
	text, _ := base64.URLEncoding.DecodeString(build.Get("X-Registry-Config"))
	var logins map[string]jsontext.Value
	_ = json.Unmarshal(text, &logins)
	for address, login := range logins {
		if request.RegistryOf(address) == registry {
			return http.Header{"X-Registry-Auth": {base64.URLEncoding.EncodeToString(login)}}
		}
	}
	return nil
}
