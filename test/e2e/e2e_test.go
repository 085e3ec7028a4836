//go:build linux

package e2e

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/rogpeppe/go-internal/txtar"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"bulkhead/forkctl/volume"
	"bulkhead/internal/testhost"
)

const (
	maxScriptsAtOnce = 4
	excerptSize      = 2000
	checkout         = "../.."
	runDir           = "/run/bh" // A private host has its own /run.

	// TestScripts runs this binary again on each private host, with these set.
	scriptVar = "BULKHEAD_TEST_SCRIPT"
	kitVar    = "BULKHEAD_TEST_KIT"
)

// patience bounds a whole script; a third of it bounds each wait.
func patience() time.Duration {
	if volume.CanEncrypt() == nil {
		return 45 * time.Minute // This may be the emulated VM.
	}
	return 15 * time.Minute
}

func TestScripts(t *testing.T) {
	if script := os.Getenv(scriptVar); script != "" {
		runScript(t, script, os.Getenv(kitVar))
		return
	}
	runScripts(t, false)
}

func TestLongScripts(t *testing.T) { runScripts(t, true) }

var longLine = regexp.MustCompile(`(?m)^long$`)

// runScripts runs the scripts that have the line `long`, or those that do not.
func runScripts(t *testing.T, long bool) {
	scripts, err := filepath.Glob("testdata/*.txtar")
	require.NoError(t, err)
	kit := newKit(t)
	// t.Parallel would count the wait for a slot in each script's time, and start them in no fixed order.
	slots := make(chan struct{}, min(maxScriptsAtOnce, flag.Lookup("test.parallel").Value.(flag.Getter).Get().(int)))
	var running sync.WaitGroup
	defer running.Wait()
	for _, script := range scripts {
		archive, err := txtar.ParseFile(script)
		require.NoError(t, err)
		if longLine.Match(archive.Comment) == long {
			slots <- struct{}{}
			running.Go(func() {
				defer func() { <-slots }()
				t.Run(strings.TrimSuffix(filepath.Base(script), ".txtar"), func(t *testing.T) { runOnPrivateHost(t, script, kit) })
			})
		}
	}
}

func runOnPrivateHost(t *testing.T, script string, kit kit) {
	require.NoError(t, kit.ready())
	self, err := os.Executable()
	require.NoError(t, err)
	dir := publicTempDir(t)
	var log strings.Builder
	cmd := exec.Command(self, "-test.run=^TestScripts$", "-test.v", "-test.timeout="+(patience()+3*time.Minute).String())
	cmd.Env = []string{scriptVar + "=" + script, kitVar + "=" + kit.dir, "TMPDIR=" + dir}
	cmd.Stdout, cmd.Stderr = &log, &log
	err = errors.Join(testhost.Run(cmd), awaitNoLoopDevices(dir))
	// The marks of the inner test would confuse whatever reads this one's.
	transcript := strings.NewReplacer("--- ", "", "=== ", "").Replace(log.String())
	if at := strings.Index(transcript, "FAIL: "); err != nil && at >= 0 { // A long transcript is often cut off before its end.
		t.Logf("it failed here:\n%s", transcript[max(0, at-excerptSize):min(len(transcript), at+excerptSize)])
	}
	t.Log(transcript)
	require.NoError(t, err)
	t.Logf("%s took %.0f s of processor time", script, (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds())
	if strings.Contains(log.String(), "--- SKIP") {
		t.Skip("the script skipped itself")
	}
}

// runScript runs on the script's private host, whose TMPDIR is removed once the host is gone.
func runScript(t *testing.T, script, kit string) {
	dir := os.TempDir()
	h := &host{t: t, kit: kit, dir: dir}
	testscript.Run(t, testscript.Params{
		Files:       []string{script},
		WorkdirRoot: dir,
		Deadline:    time.Now().Add(patience()),
		Cmds:        h.commands(),
		Setup:       h.setUp,
		Condition: func(name string) (bool, error) {
			switch name {
			case "encrypt":
				return volume.CanEncrypt() == nil, nil
			case "resize":
				held, err := unix.PrctlRetInt(unix.PR_CAPBSET_READ, unix.CAP_SYS_RESOURCE, 0, 0, 0)
				return held == 1, err
			case "buildx":
				return h.command("docker", "buildx", "version").Run() == nil, nil
			}
			return false, fmt.Errorf("unknown condition %q", name)
		},
	})
	t.Cleanup(h.tearDown)
}

// publicTempDir is on disk, which /tmp may not be, and open to the users that scripts play.
func publicTempDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp(cmp.Or(os.Getenv("TMPDIR"), "/var/tmp"), "e2e")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	require.NoError(t, os.Chmod(dir, 0o755))
	return dir
}

// poll calls try until it returns nil or time is up, and returns its last error.
func poll(limit time.Duration, try func() error) error {
	deadline := time.Now().Add(limit)
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		if err := try(); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}
