package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"bulkhead/bench/internal/measure"
	"bulkhead/forkctl/volume"
	"bulkhead/internal/testhost"
)

// An engine is a dockerd that has the images database and web.
type engine struct {
	host string // as in DOCKER_HOST
	port string // for it to publish
	// volumes is where the host sees them.
	volumes    string
	checkpoint func() error
	stop       func() error
}

// shell runs a script whose docker commands go to e.
func (e *engine) shell(script string, args ...string) error {
	_, err := measure.Shell("export DOCKER_HOST=$1; shift\n"+script, append([]string{e.host}, args...)...)
	return err
}

// The web image is this program, and the outside is a namespace across a link.
const prepareScript = `
cp -r examples/shop "$HOME"
"$HOME/shop/prepare.sh"
cp "$1" "$HOME/bench"
{ ldd "$1" | grep -oP '\s\K/\S+' || true; } | tar -chf "$HOME/web.tar" -T - -C "$HOME" bench
mkdir -p "$HOME/.docker/cli-plugins"
if plugin=$(command -v "$PWD/.cache/tools/bin/docker-compose"); then ln -s "$plugin" "$HOME/.docker/cli-plugins"; fi

ip netns add outside
ip link add uplink type veth peer eth0 netns outside
ip address add "$2/24" dev uplink
ip link set uplink up
ip -n outside address add 192.0.2.2/24 dev eth0
ip -n outside link set eth0 up`

const hostAddress = "192.0.2.1"

func prepare(dir string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	tools, err := filepath.Abs(".cache/tools/bin")
	if err != nil {
		return err
	}
	if err := os.Setenv("PATH", os.Getenv("PATH")+":"+tools); err != nil {
		return err
	}
	_, err = measure.Shell(prepareScript, self, hostAddress)
	return errors.Join(err, os.WriteFile(filepath.Join(dir, "compose.yaml"), composeFile, 0o644))
}

func (e *engine) loadImages() error {
	return e.shell(`
		for _ in {1..600}; do docker version && break; sleep 0.1; done
		DOCKER_BUILDKIT=0 docker build --tag database "$HOME/shop/db"
		docker import "$HOME/web.tar" web`)
}

func startPlain(dir string) (*engine, error) {
	dir = filepath.Join(dir, "plain")
	if err := os.Mkdir(dir, 0o755); err != nil {
		return nil, err
	}
	dockerd := testhost.DockerdCommand("dockerd", dir)
	if err := dockerd.Start(); err != nil {
		return nil, err
	}
	e := &engine{
		host: "unix://" + dir + "/docker.sock", port: "8080", volumes: dir + "/data/volumes",
		checkpoint: func() error { return nil },
		stop: func() error {
			err := dockerd.Process.Kill()
			_ = dockerd.Wait() // It reports the kill.
			return err
		},
	}
	if err := e.loadImages(); err != nil {
		return nil, errors.Join(err, e.stop())
	}
	return e, nil
}

func encrypted() bool { return volume.CanEncrypt() == nil }

// XFS lies on the same disk as the embedded pool does: in an allocated file, attached with direct I/O.
const makeXFS = `
mkdir -p "$BULKHEAD_ROOT/xfs"
cd "$BULKHEAD_ROOT"
fallocate --length "$1" xfs.img
mkfs.xfs -q -K -s size=4096 xfs.img
device=$(losetup --find --show --direct-io=on --sector-size 4096 xfs.img)
trap 'losetup --detach "$device"' EXIT
mount -o noatime "$device" xfs
printf '[pool]\ndir = "%s"\n' "$PWD/xfs" >config.toml`

const removeGrand = `
bulkhead shutdown
if mountpoint -q "$BULKHEAD_ROOT/xfs"; then umount "$BULKHEAD_ROOT/xfs"; fi
rm -rf "$BULKHEAD_ROOT"`

func startGrand(dir, pool string) (_ *engine, retErr error) {
	e := &engine{
		port:       "8081",
		checkpoint: func() error { return measure.Run("bulkhead", "repo", "checkpoint", "shop") },
		stop:       func() error { _, err := measure.Shell(removeGrand); return err },
	}
	defer func() {
		if retErr != nil {
			retErr = errors.Join(retErr, e.stop())
		}
	}()
	switch pool {
	case "embedded":
	case "xfs":
		if _, err := measure.Shell(makeXFS, fmt.Sprintf("%dM", 2048+100**scale)); err != nil {
			return nil, err
		}
	default:
		return nil, errors.New("there is no such pool")
	}
	var err error
	e.host, err = measure.Shell(`
		bulkhead repo create shop --no-encrypt="$1" >&2
		bulkhead repo up shop >&2
		eval "$(bulkhead repo env shop)"
		echo "$DOCKER_HOST"`, strconv.FormatBool(!encrypted()))
	if err != nil {
		return nil, err
	}
	found, _ := filepath.Glob(dir + "/state/mounts/*/docker/volumes") // The pattern is well formed.
	if len(found) != 1 {
		return nil, fmt.Errorf("the grand's volumes are in %q", found)
	}
	e.volumes = found[0]
	return e, e.loadImages()
}
