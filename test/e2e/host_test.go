//go:build linux

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"

	"bulkhead/forkctl/volume"
)

// A host is the private host of one script.
type host struct {
	t        *testing.T
	script   testing.TB // The subtest of t in which the script runs.
	kit, dir string
	env      []string // What the script started with.
	baseline []string
	// A plain dockerd makes and ends processes, links and rules of its own.
	hasDockerd bool
}

func (h *host) setUp(env *testscript.Env) (err error) {
	h.script = env.T().(testing.TB)
	source, err := filepath.Abs(checkout)
	if err != nil {
		return err
	}
	home := filepath.Join(h.dir, "home")
	for name, value := range map[string]string{
		"PATH":            filepath.Join(h.kit, "bin") + ":" + env.Getenv("PATH") + ":/usr/sbin:/sbin",
		"CHECKOUT":        source,
		"GORACE":          "atexit_sleep_ms=0 log_path=" + filepath.Join(h.dir, "race"),
		"HOME":            home,
		"BULKHEAD_ROOT":   filepath.Join(h.dir, "state"),
		"BULKHEAD_RUNDIR": runDir,
		"DOCKER_HOST":     "unix:///run/no-repo-in-use.sock",
		"NODE_PATH":       filepath.Join(h.kit, "node_modules"),
		"BUSYBOX_TAR":     filepath.Join(h.kit, "busybox.tar"),
		"ENCRYPTION":      "--no-encrypt=" + strconv.FormatBool(volume.CanEncrypt() != nil),
	} {
		env.Setenv(name, value)
	}
	for _, name := range []string{"BULKHEAD_TEST_SOAK_STEPS", "BULKHEAD_TEST_SOAK_SEED"} {
		env.Setenv(name, os.Getenv(name))
	}
	h.env = slices.Clone(env.Vars)
	if err := os.MkdirAll(filepath.Join(home, ".docker"), 0o755); err != nil {
		return err
	}
	if err := os.Symlink(filepath.Join(h.kit, "plugins"), filepath.Join(home, ".docker", "cli-plugins")); err != nil {
		return err
	}
	h.baseline, err = h.inventory()
	return err
}

// command runs a program in the script's first environment, even after the script's deadline.
func (h *host) command(argv ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	h.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, "/usr/bin/env", argv...)
	cmd.Env, cmd.WaitDelay = h.env, time.Second
	return cmd
}

// The daemon keeps nothing of its starter's environment, so its reports are in its log.
const raceReports = `find "$1" -xdev -type f '(' -name daemon.log -o -name 'race.*' ')' -exec grep -ah -A 80 'DATA RACE' {} +`

func (h *host) tearDown() {
	if h.t.Failed() {
		const tails = `find "$BULKHEAD_ROOT" "$BULKHEAD_RUNDIR" -xdev -type f -name '*.log' ! -name 'audit*' -exec tail -v -n 15 {} +`
		logs, _ := h.command("sh", "-c", tails).CombinedOutput()
		h.t.Logf("logs:\n%s", logs)
	}
	if out, err := h.command("bulkhead", "shutdown").CombinedOutput(); err != nil {
		h.t.Errorf("bulkhead shutdown: %v\n%s", err, out)
	}
	if reports, _ := h.command("bash", "-c", raceReports, "bash", h.dir).Output(); len(reports) > 0 {
		h.t.Errorf("%s", reports)
	}
	if !h.t.Failed() && !h.hasDockerd {
		require.NoError(h.t, poll(patience()/12, h.leaks))
	}
}

// Loop devices and mappings belong to the whole machine, so only those of this script's pool are listed.
const listEverything = `
awk '{ print "mount", $5 }' /proc/self/mountinfo
find /sys/fs/cgroup -mindepth 1 -type d -printf 'cgroup %p\n' | grep -v '/main$' || true
ls /sys/class/net | sed 's/^/link /'
nft --stateless list ruleset | sed 's/^/firewall /'
ps -e -o sid=,pid=,stat=,args= | awk -v me=$$ '$1 != me && $3 !~ /^Z/ { $1 = $3 = ""; print "process", $0 }'
`

func (h *host) inventory() ([]string, error) {
	out, err := h.command("setsid", "--wait", "bash", "-e", "-o", "pipefail", "-c", listEverything).Output()
	if exited, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("list what the host has: %w: %s", err, exited.Stderr)
	}
	return append(strings.Split(string(out), "\n"), loopDevices(h.dir)...), err
}

func (h *host) leaks() error {
	now, err := h.inventory()
	if err != nil {
		return err
	}
	if added := slices.DeleteFunc(now, func(line string) bool { return slices.Contains(h.baseline, line) }); len(added) > 0 {
		return fmt.Errorf("left behind:\n%s", strings.Join(added, "\n"))
	}
	return nil
}

// loopDevices lists those with a file under dir. An image's device, and the
// mapping above it, keep the pool's device alive, so they cannot leak unseen.
func loopDevices(dir string) (devices []string) {
	files, _ := filepath.Glob("/sys/block/loop*/loop/backing_file")
	for _, file := range files {
		if backing, _ := os.ReadFile(file); strings.Contains(string(backing), "/"+filepath.Base(dir)+"/") {
			devices = append(devices, "loop device on "+strings.TrimSpace(string(backing)))
		}
	}
	return devices
}

func awaitNoLoopDevices(dir string) error {
	return poll(time.Minute, func() error {
		if devices := loopDevices(dir); len(devices) > 0 {
			return fmt.Errorf("the private host is gone, but left: %q", devices)
		}
		return nil
	})
}
