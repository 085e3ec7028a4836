// Remote measures what SSH adds to a fork, over a warm connection to a real sshd.
package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"bulkhead/internal/testhost"
)

const rounds = 15

func main() {
	if !testhost.Inside() {
		testhost.Exec(os.Args...)
	}
	if err := measure(); err != nil {
		log.Fatal(err)
	}
}

func run(argv ...string) (time.Duration, error) {
	began := time.Now()
	if output, err := exec.Command(argv[0], argv[1:]...).CombinedOutput(); err != nil {
		return 0, fmt.Errorf("%v: %w: %s", argv, err, output)
	}
	return time.Since(began), nil
}

func measure() error {
	dir, err := os.MkdirTemp("/var/tmp", "bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	path := os.Getenv("BULKHEAD_TEST_BIN") + ":" + os.Getenv("PATH") + ":/usr/sbin:/sbin"
	for name, value := range map[string]string{
		"HOME": dir, "BULKHEAD_ROOT": filepath.Join(dir, "state"), "BULKHEAD_RUNDIR": "/run/bh", "PATH": dir + "/ssh/bin:" + path,
	} {
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	defer run("bulkhead", "shutdown") //nolint:errcheck // The private host ends anyway.
	for _, argv := range [][]string{
		{"bulkhead", "repo", "create", "shop", "--no-encrypt"},
		{"scripts/test-sshd.sh", filepath.Join(dir, "ssh")},
		{"bulkhead", "machine", "add", "prod", "root@server"},
		{"bulkhead", "-m", "prod", "repo", "list"},
	} {
		if _, err := run(argv...); err != nil {
			return err
		}
	}

	// Without the start, whose own spread is larger than what is measured.
	times := map[string][]time.Duration{}
	for round := range rounds {
		for _, machine := range []string{"", "prod"} {
			took, err := run("bulkhead", "--machine="+machine, "repo", "fork", "shop", "--no-start", "--tag", fmt.Sprint("t", machine, round))
			if err != nil {
				return err
			}
			times[machine] = append(times[machine], took)
		}
	}
	median := func(machine string) time.Duration {
		return slices.Sorted(slices.Values(times[machine]))[rounds/2].Round(time.Millisecond)
	}
	fmt.Printf("fork --no-start, median of %d: local %v, over SSH %v; SSH adds %v (target: at most 150ms)\n",
		rounds, median(""), median("prod"), median("prod")-median(""))
	return nil
}
