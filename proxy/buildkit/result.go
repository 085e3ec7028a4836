package buildkit

import (
	"encoding/json"
	"maps"
	"runtime"
	"strings"

	"github.com/moby/buildkit/exporter/containerimage/exptypes"
	gateway "github.com/moby/buildkit/frontend/gateway/pb"
	dockerspec "github.com/moby/docker-image-spec/specs-go/v1"

	"bulkhead/proxy/refusal"
)

const maxPlatforms = 64

// returnResult hands the daemon what it is to export.
func (c *call) returnResult(returned *gateway.ReturnRequest) (err error) {
	if returned.Result, err = labelled(returned.Result, c.Labels); err != nil {
		return err
	}
	return c.forward(returned)
}

// labelled sets the labels in every image configuration that an exporter might read. It supplies
// those that are missing, since the exporter's own would have no labels.
func labelled(result *gateway.Result, labels map[string]string) (*gateway.Result, error) {
	if len(labels) == 0 {
		return result, nil
	}
	if result == nil {
		result = &gateway.Result{}
	}
	metadata := map[string][]byte{exptypes.ExporterImageConfigKey: nil}
	if text, ok := result.Metadata[exptypes.ExporterPlatformsKey]; ok {
		var listed exptypes.Platforms
		if len(text) > 64<<10 || json.Unmarshal(text, &listed) != nil || len(listed.Platforms) > maxPlatforms {
			return nil, refusal.Malformed("the build's result has no valid list of at most %d platforms", maxPlatforms)
		}
		for _, platform := range listed.Platforms {
			metadata[exptypes.ExporterImageConfigKey+"/"+platform.ID] = result.Metadata[exptypes.ExporterImageConfigKey] // The exporter's own fallback.
		}
		if len(listed.Platforms)*len(result.Metadata[exptypes.ExporterImageConfigKey]) > maxClientMessage {
			return nil, overLimit("the configurations of the built image are over the limit of %d MiB", maxClientMessage>>20)
		}
		result.Metadata[exptypes.ExporterPlatformsKey], _ = json.Marshal(listed) // It has only strings.
	} else if result.GetRefs() != nil || result.GetRefsDeprecated() != nil {
		// Some daemons would invent a list of platforms, and read configurations that do not exist.
		return nil, refusal.Malformed("the build has several results, and no list of their platforms")
	}
	maps.Copy(metadata, result.Metadata)
	for key, text := range metadata {
		if key == exptypes.ExporterImageConfigKey || strings.HasPrefix(key, exptypes.ExporterImageConfigKey+"/") {
			var err error
			if metadata[key], err = labelledConfig(text, labels); err != nil {
				return nil, err
			}
		}
	}
	result.Metadata = metadata
	return result, nil
}

// labelledConfig goes through the typed form, so that no other spelling of a key can undo the labels.
func labelledConfig(text []byte, labels map[string]string) ([]byte, error) {
	var image dockerspec.DockerOCIImage
	if len(text) == 0 {
		image.OS, image.Architecture, image.RootFS.Type = "linux", runtime.GOARCH, "layers"
	} else if json.Unmarshal(text, &image) != nil {
		return nil, refusal.Malformed("the configuration of the built image is not valid")
	}
	if image.Config.Labels == nil {
		image.Config.Labels = map[string]string{}
	}
	maps.Copy(image.Config.Labels, labels)
	return json.Marshal(image)
}
