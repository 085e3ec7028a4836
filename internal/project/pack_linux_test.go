package project_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/moby/moby/client"
	"github.com/stretchr/testify/require"

	"bulkhead/forkctl/seed"
	"bulkhead/internal/project"
	"bulkhead/internal/testhost"
)

func TestMain(m *testing.M) { testhost.Main(m) }

// on runs a script in dir against the daemon at socket, with `compose` as a command.
func on(t *testing.T, socket, dir, script string) string {
	t.Helper()
	compose, err := testhost.FindTool("docker-compose")
	if err != nil {
		compose = "docker compose"
	}
	cmd := exec.Command("bash", "-ec", `compose() { `+compose+` "$@"; }; `+script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "DOCKER_HOST=unix://"+socket, "DOCKER_BUILDKIT=0")
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", script, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func unpackInto(t *testing.T, socket, dir string, stream *bytes.Buffer) {
	t.Helper()
	docker, err := client.New(client.WithHost("unix://" + socket))
	require.NoError(t, err)
	defer docker.Close()
	repo, err := os.OpenRoot(dir)
	require.NoError(t, err)
	defer repo.Close()
	_, err = seed.Unpack(t.Context(), stream, seed.Target{
		Repo:    repo,
		Docker:  func(context.Context) (*client.Client, error) { return docker, nil },
		Staging: func() (*os.File, error) { return os.Open(t.TempDir()) },
		Origin:  func(seed.Origin) error { return nil },
		VolumeRoot: func(name string) (*os.Root, error) {
			v, err := docker.VolumeInspect(t.Context(), name, client.VolumeInspectOptions{})
			require.NoError(t, err)
			return os.OpenRoot(v.Volume.Mountpoint)
		},
	})
	require.NoError(t, err)
}

type brokenPipe struct{}

func (brokenPipe) Write([]byte) (int, error) { return 0, os.ErrClosed }

func TestFromDocker(t *testing.T) {
	src, dst := testhost.Dockerd(t), testhost.Dockerd(t)
	dir := folder(t, files{"Dockerfile": "FROM busybox\nVOLUME /anonymous\nCMD sleep 1000", "uploads/a": "", "compose.yaml": `
x-quick: &quick {stop_signal: SIGKILL, network_mode: none}
services:
  db: {<<: *quick, build: ., volumes: ["data:/data"]}
  files: {<<: *quick, image: "app", command: sleep 1000, volumes: ["./uploads:/uploads"]}
  reader: {<<: *quick, image: "app", command: sleep 1000, volumes: ["data:/data:ro", ".:/src:ro"]}
  later: {image: absent, profiles: [later]}
volumes: {data: {labels: {mine: "yes"}}}`})
	on(t, src, dir, `docker tag busybox app; docker tag busybox app:unrelated; compose up -d
		compose exec -T db sh -ec 'cd /data; mkdir sub; echo row >sub/table; ln sub/table hard; ln -s sub/table soft
			echo kept >/anonymous/row; truncate -s 64M sparse; chown -R 70:71 .; chmod 700 .; chmod 640 hard'`)
	const state = `docker ps -a --no-trunc --format '{{.ID}} {{.State}}' | sort; docker volume ls -q; docker images -q`
	const data = `compose exec -T db sh -c 'cd /data; stat -c "%N %a %u:%g %h %Y" . * sub/*; md5sum hard sparse /anonymous/row'; docker volume inspect -f '{{.Labels}}' myshop_data`
	stateBefore, dataBefore := on(t, src, dir, state), on(t, src, dir, data)
	untouched := func() {
		t.Helper()
		if got := on(t, src, dir, state); got != stateBefore {
			t.Fatalf("the source was:\n%s\nand is:\n%s", stateBefore, got)
		}
	}
	p, err := project.Inspect(t.Context(), dir)
	require.NoError(t, err)
	var stream bytes.Buffer
	opts := project.PackOptions{DockerSocket: src}

	_, packErr := p.Pack(t.Context(), &stream, opts)
	if err := p.Check(t.Context(), opts); !errors.Is(err, project.ErrInUse) || !errors.Is(packErr, project.ErrInUse) || stream.Len() > 0 {
		t.Fatalf("with writers running: %v; %v; %d bytes", err, packErr, stream.Len())
	}
	opts.StopRunning = true
	require.NoError(t, p.Check(t.Context(), opts))
	untouched()

	if _, err := p.Pack(t.Context(), brokenPipe{}, opts); !errors.Is(err, os.ErrClosed) {
		t.Fatalf("into a broken pipe: %v", err)
	}
	untouched()

	on(t, src, dir, `docker run -d --rm --name job --network none -v myshop_data:/d busybox sleep 1000`)
	if err := p.Check(t.Context(), opts); err == nil || !strings.Contains(err.Error(), "--rm") {
		t.Fatalf("with a writer that stopping would delete: %v", err)
	}
	on(t, src, dir, `docker rm -f job; while docker inspect job >/dev/null; do sleep 0.1; done`)

	warnings, err := p.Pack(t.Context(), &stream, opts)
	require.NoError(t, err)
	if len(warnings) != 2 || !strings.Contains(warnings[0], `"absent"`) {
		t.Fatalf("warnings: %q", warnings)
	}
	if got := on(t, src, dir, `docker ps --format '{{.Label "com.docker.compose.service"}}'`); got != "" {
		t.Errorf("still running: %q", got)
	}
	_, startAgain, _ := strings.Cut(warnings[1], "run: ")
	on(t, dst, dir, startAgain)
	untouched()

	copied := folder(t, nil)
	unpackInto(t, dst, copied, &stream)
	on(t, dst, copied, `compose up -d --no-build`)
	if got := on(t, dst, copied, data); got != dataBefore {
		t.Errorf("the volume was:\n%s\nand its copy is:\n%s", dataBefore, got)
	}
	got := on(t, dst, copied, `compose exec -T db stat -c %b /data/sparse; docker images --format '{{.Repository}}:{{.Tag}}' | LC_ALL=C sort`)
	if want := "0\napp:latest\nbusybox:latest\nmyshop-db:latest\nmyshop_db:latest"; got != want {
		t.Errorf("blocks of the sparse file, and images:\n%s\nwant:\n%s", got, want)
	}

	// A checkout of the project has none of the data in its binds.
	checkout := folder(t, files{"compose.yaml": on(t, src, dir, "cat compose.yaml")})
	p, err = project.Inspect(t.Context(), checkout)
	require.NoError(t, err)
	require.ErrorContains(t, p.Check(t.Context(), opts), "would be copied instead")
	// Nor does a compose file that the stack was not started with.
	on(t, src, dir, `sed -i '/^  reader/d; s|data:/data"|data:/other"|' compose.yaml`)
	p, err = project.Inspect(t.Context(), dir)
	require.NoError(t, err)
	err = p.Check(t.Context(), opts)
	require.ErrorContains(t, err, `runs the service "reader"`)
	require.ErrorContains(t, err, `keeps "/data" in the volume "myshop_data"`)
	opts.Force = true
	require.NoError(t, p.Check(t.Context(), opts))

	other := folder(t, files{"compose.yaml": "name: assumed\nservices: {db: {image: app, network_mode: none}}"})
	on(t, src, other, `compose -p actual up --no-start`)
	p, err = project.Inspect(t.Context(), other)
	require.NoError(t, err)
	if err := p.Check(t.Context(), opts); err == nil || !strings.Contains(err.Error(), "COMPOSE_PROJECT_NAME=actual") {
		t.Errorf("with a project that runs under another name: %v", err)
	}
}
