package tenant

import (
	"maps"
	"slices"
	"strings"

	"bulkhead/proxy/body"
	"bulkhead/proxy/dockerfile"
	"bulkhead/proxy/lookup"
	"bulkhead/proxy/refusal"
	"bulkhead/proxy/route"
)

func (s *Scope) confineBuild() error {
	params := s.Request.Params
	given, _ := params["labels"].(map[string]string)
	labels, err := s.label(given)
	if err != nil {
		return err
	}
	maps.Copy(labels, ImageLabels(s.Tenant))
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

// ConfineDockerfile refuses a classic Dockerfile whose steps could pose as another tenant's. It begins
// each stage with the tenant's label, which also keeps the build cache of each tenant apart.
func (s *Scope) ConfineDockerfile(file *dockerfile.File, build *dockerfile.Build) error {
	build.Prologue = s.labelInstruction()
	return checkLabels(file)
}

// CheckBase refuses a classic build's base whose ONBUILD steps, which come before the tenant's label, would carry another's.
func (s *Scope) CheckBase(image lookup.Object) error {
	if owner := image.Labels[OwnerLabel]; len(image.Details.Config.OnBuild) > 0 && owner != "" && owner != s.Tenant {
		return reservedLabel(OwnerLabel)
	}
	return nil
}

// ImageLabels returns the labels that make a built image the tenant's.
func ImageLabels(tenant string) map[string]string {
	return map[string]string{OwnerLabel: "", ImageOwnerLabel: tenant}
}

// ReserveTags keeps the request's tags from other tenants until Release. It fails for one that is shared or another's.
func (s *Scope) ReserveTags() error { return s.reserveTags() }

// IsNameOf reports whether an image was found by a tag or digest of its own, and not by the start of its id.
func IsNameOf(name string, image lookup.Object) bool { return stableName(name, image) == name }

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
