//go:build linux

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"sync"
	"testing"

	"bulkhead/internal/testhost"
)

// A kit holds what all scripts share: bin/ for their PATH, plugins/ for docker, shop/ and busybox.tar.
type kit struct {
	dir   string
	ready func() error // Fills dir, when the first script needs it.
}

// Programs are copied, since a checkout may be closed to the users that scripts play.
const fillKit = `
mkdir "$KIT"/{bin,crashing,race,plugins}
if [[ $BULKHEAD_TEST_BIN ]]; then
	cp "$BULKHEAD_TEST_BIN"/bulkhead{,-cell} "$KIT/bin"
	for build in crashing race; do
		if [[ -d $BULKHEAD_TEST_BIN/$build ]]; then cp "$BULKHEAD_TEST_BIN/$build/bulkhead" "$KIT/$build"; fi
	done
else
	CGO_ENABLED=0 go build -tags crashpoints -o "$KIT/crashing/" ./cmd/bulkhead
	CGO_ENABLED=0 go build -o "$KIT/bin/" ./cmd/bulkhead
	CGO_ENABLED=1 go build -o "$KIT/bin/" ./cmd/bulkhead-cell
fi
ln "$KIT/bin/bulkhead-cell" "$KIT/crashing"
ln "$KIT/bin/bulkhead-cell" "$KIT/race"
tools=$PWD/.cache/tools/bin
if [[ -x $tools/docker ]]; then cp "$tools/docker" "$KIT/bin"; fi
if [[ -x $tools/rclone ]]; then ln -s "$tools/rclone" "$KIT/bin"; fi
if [[ -x $tools/opa ]]; then ln -s "$tools/opa" "$KIT/bin"; fi
for plugin in "$tools"/docker-{compose,buildx}; do
	if [[ -x $plugin ]]; then cp "$plugin" "$KIT/plugins"; fi
done
if [[ ! -x $tools/docker-compose ]] && ! docker compose version; then
	printf '%s\n' '#!/bin/sh' '[ "$1" = compose ] && shift && exec docker-compose "$@"' \
		"exec $(command -v docker) \"\$@\"" | install /dev/stdin "$KIT/bin/docker"
fi
ln -s "$PWD/.cache/npm/node_modules" "$KIT"
cp scripts/test-sshd.sh test/e2e/testdata/{end-daemon,raw-pool,search} "$KIT/bin"
cp "$BUSYBOX_TAR" "$KIT/busybox.tar"
cp -r examples/shop "$KIT/shop"
[[ -e $KIT/shop/web/rootfs.tar && -e $KIT/shop/.env ]] || PATH=$tools:$PATH "$KIT/shop/prepare.sh"
chmod -R a+rX "$KIT"
`

func newKit(t *testing.T) kit {
	t.Helper()
	dir, busybox := publicTempDir(t), testhost.BusyboxTar(t)
	return kit{dir, sync.OnceValue(func() error {
		cmd := exec.Command("bash", "-ec", fillKit)
		cmd.Dir, cmd.Env = checkout, append(os.Environ(), "KIT="+dir, "BUSYBOX_TAR="+busybox)
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("prepare the programs and the example: %w\n%s", err, out)
		}
		return nil
	})}
}
