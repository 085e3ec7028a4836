package project

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/api/types/volume"
	"github.com/moby/moby/client"

	"bulkhead/forkctl/seed"
)

const volumeMountPoint = "/bulkhead-import"

// copyVolume reads through a container that never starts. That needs no rights
// but the socket's, and gives owners as containers see them, even on a rootless daemon.
func (s *source) copyVolume(ctx context.Context, stream *seed.Writer, v volume.Volume) (retErr error) {
	image, err := s.anyImage(ctx)
	if err != nil {
		return err
	}
	// Ctrl-C must not lose the id of a container that was made.
	reader, err := s.docker.ContainerCreate(context.WithoutCancel(ctx), client.ContainerCreateOptions{
		Config: &container.Config{Image: image, Entrypoint: []string{"never-started"}},
		HostConfig: &container.HostConfig{NetworkMode: "none", Mounts: []mount.Mount{{
			Type: mount.TypeVolume, Source: v.Name, Target: volumeMountPoint,
			ReadOnly: true, VolumeOptions: &mount.VolumeOptions{NoCopy: true},
		}}},
	})
	if err != nil {
		return err
	}
	defer func() {
		// RemoveVolumes spares named volumes; it removes those that the image made.
		_, err := s.docker.ContainerRemove(context.WithoutCancel(ctx), reader.ID, client.ContainerRemoveOptions{RemoveVolumes: true})
		retErr = errors.Join(retErr, err)
	}()
	described := seed.Volume{Name: v.Name, Labels: v.Labels}
	if s.isLocal(ctx, reader.ID, v) {
		return stream.LocalVolume(ctx, described, v.Mountpoint)
	}
	archive, err := s.docker.CopyFromContainer(ctx, reader.ID, client.CopyFromContainerOptions{SourcePath: volumeMountPoint})
	if err != nil {
		return err
	}
	defer archive.Content.Close()
	folder, err := os.OpenRoot(v.Mountpoint) // Only root on Docker's host can. The stream warns of what is lost without it.
	if err == nil {
		defer folder.Close()
	}
	return stream.Volume(ctx, described, archive.Content, folder)
}

// isLocal reports whether the volume's folder can be read directly, which spares reading files that have not changed.
// The socket may lead to another machine, so the folder must have the timestamp that Docker reports, to the nanosecond.
func (s *source) isLocal(ctx context.Context, reader string, v volume.Volume) bool {
	here, err := os.Stat(v.Mountpoint)
	if err != nil || os.Geteuid() != 0 || here.ModTime().Nanosecond() == 0 {
		return false
	}
	there, statErr := s.docker.ContainerStatPath(ctx, reader, client.ContainerStatPathOptions{Path: volumeMountPoint})
	mapped, infoErr := mapsOwners(ctx, s.docker)
	return statErr == nil && infoErr == nil && !mapped && there.Stat.Mtime.Equal(here.ModTime())
}

// mapsOwners reports whether containers see other owners than the host does.
func mapsOwners(ctx context.Context, docker *client.Client) (bool, error) {
	system, err := docker.Info(ctx, client.InfoOptions{})
	return slices.ContainsFunc(system.Info.SecurityOptions, func(option string) bool { return option == "name=userns" || option == "name=rootless" }), err
}

func (s *source) anyImage(ctx context.Context) (string, error) {
	if len(s.images) > 0 {
		return s.images[0], nil
	}
	images, err := s.docker.ImageList(ctx, client.ImageListOptions{})
	if err != nil {
		return "", err
	}
	if len(images.Items) == 0 {
		return "", errors.New("reading a volume takes a container, and the source has no image to make one from; pull any image there")
	}
	return images.Items[0].ID, nil
}
