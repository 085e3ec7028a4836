package seed

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/moby/moby/client"
	"github.com/moby/moby/client/pkg/jsonmessage"

	"bulkhead/internal/lazy"
	"bulkhead/secretsfs"
)

// Target is the new repo that a stream fills.
type Target struct {
	// Repo is the empty working folder. It stays open.
	Repo *os.Root
	// Secrets stores the values that come with the folder, if any do.
	Secrets func(map[string]secretsfs.Secret) error
	// Docker starts the repo's own dockerd. It is called at most once, after the
	// folder is complete, and only if volumes or images follow. The client stays open.
	Docker func(ctx context.Context) (*client.Client, error)
	// VolumeRoot opens the _data folder of a volume that Docker has made. Unpack closes it.
	VolumeRoot func(name string) (*os.Root, error)
}

// Unpack reads a stream into dst, and writes nowhere else whatever the stream
// holds. After an error dst is partly filled, and must be thrown away.
func Unpack(ctx context.Context, r io.Reader, dst Target) (warnings []string, err error) {
	frames, err := newFrameReader(r)
	if err != nil {
		return nil, err
	}
	u := &unpacker{frames: frames, dst: dst}
	err = u.unpack(ctx)
	return u.notes.lines(), err
}

type unpacker struct {
	frames *frameReader
	dst    Target
	docker *client.Client
	notes  notes
}

func (u *unpacker) unpack(ctx context.Context) (err error) {
	if err := u.secrets(); err != nil {
		return err
	}
	if err := u.tree(ctx, u.dst.Repo, ""); err != nil {
		return err
	}
	if u.frames.kind == frameVolume || u.frames.kind == frameImages {
		if u.docker, err = u.dst.Docker(ctx); err != nil {
			return err
		}
	}
	for u.frames.kind == frameVolume {
		if err := u.volume(ctx); err != nil {
			return err
		}
	}
	if u.frames.kind == frameImages {
		if err := u.images(ctx); err != nil {
			return fmt.Errorf("import images: %w", err)
		}
	}
	if u.frames.kind != frameEnd {
		return fmt.Errorf("%w: a frame of kind %q is out of place", ErrMalformed, u.frames.kind)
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

func (u *unpacker) volume(ctx context.Context) error {
	var v Volume
	if err := u.frames.take(&v); err != nil {
		return err
	}
	if !volumeName.MatchString(v.Name) {
		return fmt.Errorf("%w: %.100q is not a volume's name", ErrMalformed, v.Name)
	}
	if _, err := u.docker.VolumeCreate(ctx, client.VolumeCreateOptions{Name: v.Name, Driver: "local", Labels: v.Labels}); err != nil {
		return fmt.Errorf("create volume %q: %w", v.Name, err)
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
		err := u.load(ctx, saved)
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

func (u *unpacker) load(ctx context.Context, saved io.Reader) error {
	progress, err := u.docker.ImageLoad(ctx, saved)
	if err != nil {
		return err
	}
	defer progress.Close()
	return jsonmessage.DisplayStream(progress, io.Discard) // A failure arrives as a message.
}
