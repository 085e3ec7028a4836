//go:build linux

package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// crashOnlyVar is a regular expression that picks crash points by the files in their call chain.
const crashOnlyVar = "BULKHEAD_TEST_CRASH_ONLY"

func (h *host) crashing(ts *script, _ []string) {
	dir := filepath.Join(h.kit, "crashing")
	if _, err := os.Stat(filepath.Join(dir, "bulkhead")); err != nil {
		ts.Fatalf("BULKHEAD_TEST_BIN lacks crashing/bulkhead, which `make test` builds with the tag crashpoints")
	}
	ts.Setenv("PATH", dir+":"+ts.Getenv("PATH"))
}

// crashEach repeats each operation until no crash point of it, or of a recovery
// from it, is new; see package crashpoint. For an operation OP, the file has:
//
//	OP         runs it
//	OP_state   prints "done" or "undone", and anything else if it is neither
//	OP_rewind  takes it from done to undone, or makes what it needs at first
//
// Meanwhile a parent must answer on port 8080, without fail.
func crashEach(ts *script, args []string) {
	c := crasher{ts, args[0], filepath.Join(ts.Getenv("BULKHEAD_ROOT"), "crashpoints")}
	ts.Check(os.WriteFile(c.list+".only", []byte(os.Getenv(crashOnlyVar)), 0o600))
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	outage := make(chan error, 1)
	go func() { outage <- watchParent(ctx) }()
	for _, operation := range args[1:] {
		c.everywhere(operation)
	}
	cancel()
	ts.Check(<-outage)
}

func watchParent(ctx context.Context) error {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience() / 3}
	for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		reply, err := client.Get("http://127.0.0.1:8080/index.html")
		if err != nil {
			return fmt.Errorf("the parent stopped serving: %w", err)
		}
		page, _ := io.ReadAll(reply.Body) // One that is cut short differs.
		reply.Body.Close()
		if string(page) != "serving\n" {
			return fmt.Errorf("the parent served %q", page)
		}
	}
	return nil
}

// shorthands are there for the functions of crashEach.
const shorthands = `
has() { [[ $(bulkhead repo list "${@:2}") == *$'\n'"$1 "* ]]; }
guid() { bulkhead repo status "$1" -o json | grep -oPm1 '"guid": *"\K[^"]+'; }
inside() { bulkhead term connect -r "$1" -c "$2"; }
folder() { echo "$BULKHEAD_ROOT/mounts/$(guid "$1")/repo"; }
dock() { (eval "$(bulkhead repo env "$1")"; docker "${@:2}"); }
count() { bulkhead repo checkpoints "$1" | grep -c "$2" || true; }
drop() { ! has "$1" || bulkhead repo delete "$1" --confirm "$1"; }
`

type crasher struct {
	ts        *script
	functions string
	// list arms the crash points, and holds those that were reached.
	list string
}

func (c crasher) everywhere(operation string) {
	began, outcomes, state := time.Now(), map[string]int{}, "done"
	var reached []byte
	for {
		if state == "done" {
			_, err := c.call(operation + "_rewind")
			c.ts.Check(err)
		}
		c.ts.Check(os.WriteFile(c.list, reached, 0o600))
		_, failure := c.call(operation)
		recovered := poll(patience()/6, func() error { _, err := settledRepos(c.ts); return err })
		now := []byte(c.ts.ReadFile(c.list))
		c.ts.Check(os.Remove(c.list))
		points := now[len(reached):]
		reached = now

		err := errors.Join(recovered, poll(patience()/12, func() (err error) {
			if state, err = c.call(operation + "_state"); err == nil && state != "done" && (state != "undone" || failure == nil) {
				err = fmt.Errorf("its state is %q", state)
			}
			if err != nil {
				return err
			}
			return catalogAgreesWithDisk(c.ts)
		}))
		if len(points) == 0 {
			err = errors.Join(err, failure)
		}
		if err != nil {
			c.ts.Fatalf("%s, killed at:\n%s%v", operation, points, err)
		}
		if len(points) == 0 {
			break
		}
		outcomes[state]++
	}
	c.ts.Logf("%s: killed at %d points in %v; %v", operation, bytes.Count(reached, []byte("\n")), time.Since(began).Round(time.Second), outcomes)
	if len(outcomes) == 0 && os.Getenv(crashOnlyVar) == "" {
		c.ts.Fatalf("%s has no crash point", operation)
	}
}

func (c crasher) call(function string) (string, error) {
	out, err := quietly(c.ts, shorthands+`source "$0"; `+function, c.functions)
	return strings.TrimSpace(string(out)), err
}

// quietly runs bash as the script would, but keeps hundreds of runs out of its log.
func quietly(ts *script, args ...string) ([]byte, error) {
	cmd := exec.Command("bash", append([]string{"-e", "-o", "pipefail", "-c"}, args...)...)
	cmd.Dir, cmd.WaitDelay = ts.MkAbs("."), time.Second
	for _, name := range []string{"PATH", "HOME", "WORK", "BULKHEAD_ROOT", "BULKHEAD_RUNDIR", "ENCRYPTION", "BUSYBOX_TAR"} {
		cmd.Env = append(cmd.Env, name+"="+ts.Getenv(name))
	}
	out, err := cmd.Output()
	if exited, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s: %w\n%s%s", args[0], err, out, exited.Stderr)
	}
	return out, err
}
