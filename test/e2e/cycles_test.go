//go:build linux

package e2e

import (
	"cmp"
	"os"
	"strconv"

	"bulkhead/internal/api"
)

// startEveryVar overrides how many of the forks that cycles makes are started.
const startEveryVar = "BULKHEAD_TEST_START_EVERY"

// cycles forks a repo and deletes the fork, so many times. Only some are started and used, since that takes a second.
func cycles(ts *script, args []string) {
	count, err := strconv.Atoi(args[1])
	ts.Check(err)
	startEvery, err := strconv.Atoi(cmp.Or(os.Getenv(startEveryVar), "25"))
	ts.Check(err)
	for i := range count {
		started := i%startEvery == 0
		made, err := call(api.RepoFork, api.ForkParams{Parent: args[0], Tag: "t" + strconv.Itoa(i), NoStart: !started}, api.Attachments{})
		ts.Check(err)
		if started {
			printed, code, err := inSandbox(made.Name, "head -c 4M /dev/urandom >noise && docker ps -q")
			ts.Check(err)
			if code != 0 || printed == "" {
				ts.Fatalf("%s lists the containers %q, with exit code %d", made.Name, printed, code)
			}
		}
		_, err = call(api.RepoDelete, api.DeleteParams{Named: api.Named{Name: made.Name}, Purge: true}, api.Attachments{})
		ts.Check(err)
	}
}
