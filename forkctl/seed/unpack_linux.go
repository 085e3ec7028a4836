package seed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strconv"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"
	"github.com/moby/moby/client/pkg/jsonmessage"
	"golang.org/x/sys/unix"

	"bulkhead/internal/lazy"
	"bulkhead/secretsfs"
)

// Target is the new repo that a stream fills, or the place that one is exported to.
type Target struct {
	// Repo is the empty working folder. It stays open.
	Repo *os.Root
	// OnHost is for a folder outside a repo, which gets no setuid programs, and owners only from root.
	OnHost bool
	// Secrets stores the values that come with the folder, if any do.
	Secrets func(map[string]secretsfs.Secret) error
	// Docker starts the repo's own dockerd. It is called at most once,
	// and only if the stream has something for it. The client stays open.
	Docker func(ctx context.Context) (*client.Client, error)
	// VolumeRoot opens the _data folder of a volume that Docker has made. Unpack closes it.
	VolumeRoot func(name string) (*os.Root, error)
	// Staging makes an empty folder on the same filesystem, if the stream stages files. The caller removes it.
	Staging func() (*os.File, error)
	// Synced is called once all before a sync frame has been written.
	Synced func() error
	// Origin stores where the project came from.
	Origin func(Origin) error
}

// Unpack reads a stream into dst, and writes nowhere else whatever the stream
// holds. After an error dst is partly filled, and must be thrown away.
func Unpack(ctx context.Context, r io.Reader, dst Target) (warnings []string, err error) {
	frames, err := newFrameReader(r)
	if err != nil {
		return nil, err
	}
	u := &unpacker{frames: frames, dst: dst}
	if err = u.unpack(ctx); u.staging != nil {
		u.staging.Close()
	}
	return u.notes.lines(), err
}

type unpacker struct {
	frames    *frameReader
	dst       Target
	docker    *client.Client
	notes     notes
	staging   *os.File
	hasFolder bool
}

func (u *unpacker) unpack(ctx context.Context) error {
	err := u.secrets()
	for err == nil && (u.frames.kind != frameEnd || !u.hasFolder) {
		err = cmp.Or(ctx.Err(), u.part(ctx))
	}
	return err
}

func (u *unpacker) part(ctx context.Context) (err error) {
	kind := u.frames.kind
	if u.docker == nil && slices.Contains([]frameKind{frameVolume, frameImages, frameNetwork, framePlaceholder}, kind) {
		if u.docker, err = u.dst.Docker(ctx); err != nil {
			return err
		}
	}
	switch {
	case kind == frameEntry && !u.hasFolder:
		u.hasFolder = true
		return u.tree(ctx, u.dst.Repo, "")
	case kind == frameCopy && u.hasFolder:
		return u.copy(ctx)
	case kind == frameVolume:
		return u.volume(ctx)
	case kind == frameImages:
		if err := u.images(ctx); err != nil {
			return fmt.Errorf("import images: %w", err)
		}
		return nil
	case kind == frameNetwork:
		return u.network(ctx)
	case kind == framePlaceholder:
		return u.placeholder(ctx)
	case kind == frameStaged && u.dst.Staging != nil:
		return u.stagedFile(ctx)
	case kind == frameSync && u.dst.Synced != nil:
		if err := u.dst.Synced(); err != nil {
			return err
		}
		return u.frames.advance()
	case kind == frameOrigin && u.dst.Origin != nil:
		var origin Origin
		if err := u.frames.take(&origin); err != nil {
			return err
		}
		return u.dst.Origin(origin)
	}
	return fmt.Errorf("%w: a frame of kind %q is out of place", ErrMalformed, kind)
}

func (u *unpacker) copy(ctx context.Context) error {
	var e entry
	if err := u.frames.take(&e); err != nil {
		return err
	}
	label := path.Join("/", string(e.Path))
	if err := u.dst.Repo.MkdirAll(CopiesDir+label, 0o755); err != nil {
		return err
	}
	root, err := u.dst.Repo.OpenRoot(CopiesDir + label + "/.")
	if err != nil {
		return err
	}
	defer root.Close()
	return u.tree(ctx, root, label)
}

func (u *unpacker) stagedFile(ctx context.Context) (err error) {
	var e entry
	if err = u.frames.take(&e); err == nil && u.staging == nil {
		u.staging, err = u.dst.Staging()
	}
	if err != nil {
		return err
	}
	file, err := openAt(int(u.staging.Fd()), strconv.Itoa(e.Staged), unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if err == nil {
		_, err = writeExtents(ctx, u.frames, file, e)
		err = cmp.Or(err, file.Close())
	}
	if err != nil {
		return fmt.Errorf("import a file ahead of the stop: %w", withoutPath(err))
	}
	return nil
}

func (u *unpacker) network(ctx context.Context) error {
	var n Network
	if err := u.frames.take(&n); err != nil {
		return err
	}
	return n.Create(ctx, u.docker)
}

// Create makes the network, unless it exists.
func (n Network) Create(ctx context.Context, docker *client.Client) error {
	options := client.NetworkCreateOptions{Driver: "bridge", Labels: n.Labels, Internal: n.Internal, IPAM: &network.IPAM{Driver: "default"}}
	for _, subnet := range n.Subnets {
		if options.IPAM.Config = append(options.IPAM.Config, network.IPAMConfig{Subnet: subnet}); subnet.Addr().Is6() {
			options.EnableIPv6 = new(true)
		}
	}
	if _, err := docker.NetworkCreate(ctx, n.Name, options); err != nil && !hasNetwork(ctx, docker, n.Name) {
		return fmt.Errorf("create network %.100q: %w", n.Name, err)
	}
	return nil
}

// hasNetwork is for a plain Docker, where other projects may share an external network.
func hasNetwork(ctx context.Context, docker *client.Client, name string) bool {
	_, err := docker.NetworkInspect(ctx, name, client.NetworkInspectOptions{})
	return err == nil
}

func (u *unpacker) placeholder(ctx context.Context) error {
	var p Placeholder
	if err := u.frames.take(&p); err != nil {
		return err
	}
	return p.Create(ctx, u.docker)
}

const placeholderHash = "moved"

// IsPlaceholder reports whether a container is one that compose has yet to recreate.
func IsPlaceholder(c container.Summary) bool {
	return c.Labels[ComposeLabel+"config-hash"] == placeholderHash
}

// Create makes a container that no policy has judged, so it must not be able to start.
func (p Placeholder) Create(ctx context.Context, docker *client.Client) error {
	const label = ComposeLabel
	options := client.ContainerCreateOptions{
		Name: p.Name, HostConfig: &container.HostConfig{NetworkMode: "none"},
		Config: &container.Config{Image: p.Image, Entrypoint: []string{"/dev/null/recreate-this-container-with-compose-up"}, Labels: map[string]string{
			label + "project": p.Project, label + "service": p.Service, label + "container-number": p.Number,
			label + "oneoff": "False", label + "config-hash": placeholderHash, label + "version": "2.0.0",
		}},
	}
	for target, name := range p.Volumes {
		options.HostConfig.Mounts = append(options.HostConfig.Mounts, mount.Mount{
			Type: mount.TypeVolume, Source: name, Target: target, VolumeOptions: &mount.VolumeOptions{NoCopy: true},
		})
	}
	if _, err := docker.ContainerCreate(ctx, options); err != nil {
		return fmt.Errorf("attach the unnamed volumes of %.100q: %w", p.Name, err)
	}
	return nil
}

// The store's own limits are lower. These only bound what is read before it judges.
const (
	maxSecrets     = 2000
	maxSecretBytes = 32 << 20
)

func (u *unpacker) secrets() error {
	values, total := map[string]secretsfs.Secret{}, 0
	for (u.frames.kind == frameSecret || u.frames.kind == frameSecretFile) && len(values) < maxSecrets && total < maxSecretBytes {
		var s secret
		mode := secretsfs.AsEnv
		if u.frames.kind == frameSecretFile {
			mode = secretsfs.AsFile
		}
		err := u.frames.take(&s)
		for err == nil && mode == secretsfs.AsFile && u.frames.kind == frameData && len(s.Value) <= secretsfs.MaxFileSize {
			s.Value = append(s.Value, u.frames.payload...)
			err = u.frames.advance()
		}
		if err != nil {
			return err
		}
		values[s.Key], total = secretsfs.Secret{Mode: mode, Value: s.Value}, total+len(s.Key)+len(s.Value)
	}
	if len(values) == 0 {
		return nil
	}
	return u.dst.Secrets(values)
}

var volumeName = lazy.Regexp(`^[a-zA-Z0-9][a-zA-Z0-9_.-]{0,254}$`)

// Create makes the volume, unless it exists.
func (v Volume) Create(ctx context.Context, docker *client.Client) error {
	if !volumeName.MatchString(v.Name) {
		return fmt.Errorf("%w: %.100q is not a volume's name", ErrMalformed, v.Name)
	}
	if _, err := docker.VolumeCreate(ctx, client.VolumeCreateOptions{Name: v.Name, Driver: "local", Labels: v.Labels}); err != nil {
		return fmt.Errorf("create volume %q: %w", v.Name, err)
	}
	return nil
}

func (u *unpacker) volume(ctx context.Context) error {
	var v Volume
	if err := u.frames.take(&v); err != nil {
		return err
	}
	if err := v.Create(ctx, u.docker); err != nil {
		return err
	}
	root, err := u.dst.VolumeRoot(v.Name)
	if err != nil {
		return fmt.Errorf("open volume %q: %w", v.Name, err)
	}
	defer root.Close()
	return u.tree(ctx, root, v.Name)
}

func (u *unpacker) images(ctx context.Context) error {
	saved, feed := io.Pipe()
	loaded := make(chan error, 1)
	go func() {
		err := LoadImages(ctx, u.docker, saved)
		saved.CloseWithError(err)
		loaded <- err
	}()
	err := u.frames.advance()
	for err == nil && u.frames.kind == frameData {
		// Docker may stop reading at the archive's last entry; its verdict comes from load.
		if _, err = feed.Write(u.frames.payload); err == nil || errors.Is(err, io.ErrClosedPipe) {
			err = errors.Join(ctx.Err(), u.frames.advance())
		}
	}
	feed.CloseWithError(err)
	if loadErr := <-loaded; err == nil {
		err = loadErr
	}
	for err == nil && u.frames.kind == frameTag {
		var tag Tag
		if err = u.frames.take(&tag); err == nil {
			_, err = u.docker.ImageTag(ctx, client.ImageTagOptions{Source: tag.Source, Target: tag.Target})
		}
	}
	return err
}

// LoadImages gives a Docker the output of `docker save`.
func LoadImages(ctx context.Context, docker *client.Client, saved io.Reader) error {
	progress, err := docker.ImageLoad(ctx, saved)
	if err != nil {
		return err
	}
	defer progress.Close()
	return jsonmessage.DisplayStream(progress, io.Discard) // A failure arrives as a message.
}
