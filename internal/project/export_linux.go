package project

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/loader"
	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"bulkhead/forkctl/seed"
	"bulkhead/internal/reference"
	"bulkhead/secretsfs"
	"bulkhead/secretsfs/envfile"
	"bulkhead/secretsfs/lift"
)

// secretsDir is where an exported folder has the file secrets that were never files of its own.
const secretsDir = ".secrets"

// Destination is where a repo is exported to.
type Destination struct {
	// Dir must not exist. DockerSocket may be empty.
	Dir, DockerSocket string
	// Project is the name that compose must have. Volumes and Containers are those that will be made.
	Project             string
	Volumes, Containers []string
}

// Check refuses a destination at which something would be overwritten.
func (d Destination) Check(ctx context.Context) error {
	if _, err := os.Lstat(d.Dir); !errors.Is(err, fs.ErrNotExist) {
		return cmp.Or(err, fmt.Errorf("%q exists; name a new folder", d.Dir))
	}
	if d.DockerSocket == "" {
		return nil
	}
	docker, err := connect(d.DockerSocket)
	if err != nil {
		return err
	}
	defer docker.Close()
	if mapped, err := mapsOwners(ctx, docker); err != nil {
		return fmt.Errorf("use Docker at %q: %w", d.DockerSocket, err)
	} else if mapped || os.Geteuid() != 0 || !strings.HasPrefix(docker.DaemonHost(), "unix://") {
		return errors.New("only root can fill volumes, on the host of a Docker that is neither rootless nor has userns-remap")
	}
	var taken []string
	for _, name := range d.Containers {
		if _, err := docker.ContainerInspect(ctx, name, client.ContainerInspectOptions{}); !cerrdefs.IsNotFound(err) {
			taken = append(taken, fmt.Sprintf("the container %q", name))
		}
	}
	for _, name := range d.Volumes {
		if _, err := docker.VolumeInspect(ctx, name, client.VolumeInspectOptions{}); !cerrdefs.IsNotFound(err) {
			taken = append(taken, fmt.Sprintf("the volume %q", name))
		}
	}
	if len(taken) > 0 {
		return fmt.Errorf("that Docker already has %s, perhaps from before the move; remove what is out of date", strings.Join(taken, ", "))
	}
	return nil
}

// Receive unpacks a repo's stream after Check. After an error, only images and networks remain.
func (d Destination) Receive(ctx context.Context, stream io.Reader) (warnings []string, retErr error) {
	if err := os.Mkdir(d.Dir, 0o700); err != nil {
		return nil, err
	}
	var docker *client.Client
	defer func() {
		if retErr != nil {
			retErr = errors.Join(retErr, d.remove(context.WithoutCancel(ctx), docker))
		}
		if docker != nil {
			docker.Close()
		}
	}()
	folder, err := os.OpenRoot(d.Dir)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	var secrets map[string]secretsfs.Secret
	var aliases seed.Aliases
	warnings, err = seed.Unpack(ctx, stream, seed.Target{
		Repo: folder, OnHost: true,
		Secrets: func(values map[string]secretsfs.Secret) error { secrets = values; return nil },
		Origin:  func(origin seed.Origin) error { aliases = origin.Aliases; return nil },
		Docker: func(context.Context) (_ *client.Client, err error) {
			docker, err = connect(d.DockerSocket)
			return docker, err
		},
		VolumeRoot: func(name string) (*os.Root, error) { return openNewVolume(ctx, docker, name) },
	})
	if err != nil {
		return nil, err
	}
	for _, from := range slices.Sorted(maps.Keys(aliases)) {
		warnings = append(warnings, fmt.Sprintf("where the project names %q, its data is now in %q; change the compose file to match",
			from, filepath.Join(d.Dir, strings.TrimPrefix(aliases[from], repoDir))))
	}
	return warnings, d.complete(ctx, folder, aliases, secrets)
}

func openNewVolume(ctx context.Context, docker *client.Client, name string) (*os.Root, error) {
	found, err := docker.VolumeInspect(ctx, name, client.VolumeInspectOptions{})
	if err != nil {
		return nil, err
	}
	if entries, err := os.ReadDir(found.Volume.Mountpoint); err != nil || len(entries) > 0 {
		return nil, errors.New("its folder is not an empty folder on this machine; run this on Docker's own host")
	}
	return os.OpenRoot(found.Volume.Mountpoint)
}

func (d Destination) remove(ctx context.Context, docker *client.Client) error {
	errs := []error{os.RemoveAll(d.Dir)}
	if docker == nil {
		return errs[0]
	}
	for _, name := range d.Containers {
		_, err := docker.ContainerRemove(ctx, name, client.ContainerRemoveOptions{})
		errs = append(errs, err)
	}
	for _, name := range d.Volumes {
		_, err := docker.VolumeRemove(ctx, name, client.VolumeRemoveOptions{})
		errs = append(errs, err)
	}
	return errors.Join(slices.DeleteFunc(errs, cerrdefs.IsNotFound)...)
}

// complete puts the secrets back, and adds to .env what compose had from the sandbox.
func (d Destination) complete(ctx context.Context, folder *os.Root, aliases seed.Aliases, secrets map[string]secretsfs.Secret) error {
	p, err := Inspect(ctx, d.Dir)
	if err != nil { // The data must get out all the same, so only .env is restored.
		p = &Project{Dir: d.Dir, realDir: realPath(d.Dir)}
	}
	p.aliases = aliases
	request, _ := p.liftRequest(ctx)
	changes, restored, err := lift.Restore(request, secrets)
	for _, change := range changes {
		err = cmp.Or(err, folder.WriteFile(change.Name, change.New, 0o600))
	}
	var added strings.Builder
	if d.Project == "" && p.Name == loader.NormalizeProjectName(filepath.Base(d.Dir)) { // Compose named it after /repo.
		d.Project = path.Base(repoDir)
	}
	if d.Project != "" && p.Name != d.Project {
		fmt.Fprintf(&added, "COMPOSE_PROJECT_NAME=%s\n", d.Project)
	}
	for _, key := range slices.Sorted(maps.Keys(secrets)) {
		if slices.Contains(restored, key) && !p.sandboxVariables[reference.Prefix+key] {
			continue
		}
		value := string(secrets[key].Value)
		if secrets[key].Mode == secretsfs.AsFile {
			value = "./" + secretsDir + "/" + key
			err = cmp.Or(err, folder.MkdirAll(secretsDir, 0o700), folder.WriteFile(value, secrets[key].Value, 0o444))
		}
		fmt.Fprintf(&added, "%s%s=%s\n", reference.Prefix, key, envfile.Quote(value))
	}
	if err != nil || added.Len() == 0 {
		return err
	}
	old, err := folder.ReadFile(envfile.Name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return folder.WriteFile(envfile.Name, fmt.Appendf(old, "\n%s", &added), 0o600)
}
