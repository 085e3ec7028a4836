package dataroot

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// Origin is the part of a container's process that did not come from the request that created it.
type Origin struct {
	// Env and Args are the image's.
	Env, Args []string
	// BuildStep is set for a container in which the classic builder runs a RUN instruction.
	BuildStep bool
}

// OriginOf takes a container's id.
func (d *DataRoot) OriginOf(container string) (Origin, error) {
	type settings struct {
		Image                       string
		Env, Entrypoint, Cmd, Shell []string
		Healthcheck                 struct{ Test []string }
	}
	var record, image struct {
		Image  string
		Config settings
	}
	if err := d.readJSON(path.Join(ContainersDir, container, configFile), &record); err != nil {
		return Origin{}, err
	}
	// The builder sets no label. It names the image by its id, and turns off health checks and logs.
	if record.Config.Image == record.Image && slices.Equal(record.Config.Healthcheck.Test, []string{"NONE"}) {
		var host struct{ LogConfig struct{ Type string } }
		if err := d.readJSON(path.Join(ContainersDir, container, hostConfigFile), &host); err != nil || host.LogConfig.Type == "none" {
			return Origin{BuildStep: true}, err
		}
	}
	err := fs.ErrNotExist
	if record.Image != "" {
		err = d.readJSON(path.Join(configsDir, strings.TrimPrefix(record.Image, "sha256:")), &image)
	}
	if errors.Is(err, fs.ErrNotExist) { // It has none, or that was removed by force.
		_, err = d.root.Stat(configsDir)
	}
	c := image.Config
	return Origin{Env: c.Env, Args: slices.Concat(c.Entrypoint, c.Cmd, c.Shell, c.Healthcheck.Test)}, err
}
