package measure

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"bulkhead/internal/testhost"
)

// Main parses the flags and calls run on a private host, with a scratch folder on the machine's
// disk. There `bulkhead` is the checkout's build, and keeps its state in that folder.
func Main(run func(dir string) error) {
	flag.Parse()
	if !testhost.Inside() {
		testhost.Exec(os.Args...)
	}
	if err := withScratch(run); err != nil {
		log.Fatal(err)
	}
}

func withScratch(run func(dir string) error) (retErr error) {
	bin, err := filepath.Abs(cmp.Or(os.Getenv("BULKHEAD_TEST_BIN"), "bin"))
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("/var/tmp", "bench")
	if err != nil {
		return err
	}
	defer func() {
		retErr = errors.Join(retErr, Run("bulkhead", "shutdown"))
		for _, undo := range slices.Backward(cleanups) {
			undo()
		}
		retErr = errors.Join(retErr, os.RemoveAll(dir))
	}()
	err = errors.Join(
		os.Chmod(dir, 0o711),
		os.Setenv("HOME", dir),
		os.Setenv("BULKHEAD_ROOT", filepath.Join(dir, "state")),
		os.Setenv("BULKHEAD_RUNDIR", "/run/bh"),
		os.Setenv("PATH", bin+":"+os.Getenv("PATH")+":/usr/sbin:/sbin"),
	)
	if err != nil {
		return err
	}
	return run(dir)
}

// Output runs a program and returns what it printed, trimmed. An error quotes its stderr.
func Output(argv ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%q: %w\n%s", argv, err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}

func Run(argv ...string) error {
	_, err := Output(argv...)
	return err
}

// Shell is Output for a bash script that stops at its first failure. args become $1 and so on.
func Shell(script string, args ...string) (string, error) {
	return Output(append([]string{"bash", "-e", "-o", "pipefail", "-c", script, "bench"}, args...)...)
}
