package main

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"bulkhead/bench/internal/measure"
	"bulkhead/internal/api"
	"bulkhead/internal/audit"
)

//go:embed fill.sh
var fillScript string

// host is what is added to the private host for one series: a grand of that name, its fork NAME:try, and more.
type host struct {
	name, dir                                                                 string
	repos, containers, secrets, checkpoints, destinations, records, megabytes int
}

func smallHost(dir string) host {
	return host{"small", dir, 2, 1, 5, 5, 5, 1000, 16}
}

// largeHost has as many secrets, checkpoints and rows of the egress log as a repo can.
func largeHost(dir string, shrink int) host {
	part := func(full int) int { return max(2, full/shrink) }
	return host{"large", dir, part(200), part(1000), part(1000), part(200), part(1000), part(1_000_000), part(256)}
}

func (h host) String() string {
	return fmt.Sprintf("%d repos and %d audit records; in a grand and its fork, %d containers, %d secrets, %d checkpoints, %d MiB of files and %d rows of the egress log",
		h.repos, h.records, h.containers, h.secrets, h.checkpoints, h.megabytes, h.destinations)
}

// expand fills in GRAND and FORK.
func (h host) expand(line string) string {
	return strings.NewReplacer("GRAND", h.name, "FORK", h.name+":try").Replace(line)
}

func (h host) fill(busybox string) error {
	if err := errors.Join(stopDaemon(), h.writeRecords()); err != nil {
		return err
	}
	args := []string{h.name, h.dir, busybox}
	for _, count := range []int{h.repos, h.containers, h.secrets, h.checkpoints, h.destinations, h.megabytes} {
		args = append(args, strconv.Itoa(count))
	}
	printed, err := measure.Shell(fillScript, args...)
	dockerHost, mount, _ := strings.Cut(printed, "\n")
	return errors.Join(err, os.Chdir(filepath.Join(h.dir, h.name)), os.Setenv("DOCKER_HOST", dockerHost), os.Setenv("MOUNT", mount), os.Setenv("STORE", filepath.Join(h.dir, "store")))
}

// writeRecords adds Docker calls on 50 repos, of which one in a thousand was refused.
func (h host) writeRecords() error {
	log, err := audit.Open(filepath.Join(api.Root(), "audit.log"))
	if err != nil {
		return err
	}
	for i := 0; i < h.records && err == nil; i++ {
		event := audit.Event{
			Caller: audit.Caller{UID: 1000, GID: 1000, PID: int32(i), Via: "socket"}, Repo: fmt.Sprint("app-", 10+i%50), Operation: "ContainerStart",
			Target: fmt.Sprintf("%064x", i), Verdict: audit.Allowed, PolicyHash: strings.Repeat("5c", 32), Production: true,
		}
		if i%1000 == 0 {
			event.Verdict, event.Rules = audit.Denied, []string{"no-privileged"}
		}
		err = log.Append(event)
	}
	return errors.Join(err, log.Close())
}
