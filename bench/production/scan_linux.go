package main

import (
	"errors"
	"strconv"
	"time"

	"bulkhead/bench/internal/measure"
)

// fillWithText gives the first scan more to read than a round of commits takes: 1,500 names of a MiB of prose.
const fillWithText = `
docker rm --force db; docker volume rm --force db sockets
mkdir -p "$1/../../repo/text"; cd "$1/../../repo/text"
for _ in {1..30}; do cat /usr/share/common-licenses/GPL-3; done >0
for i in {1..1499}; do ln 0 "$i"; done; sync -f .`

// restartDaemon loses the index, and so starts a first scan at the next round of housekeeping.
const restartDaemon = `
daemon=$(pgrep -f 'bulkhead daemon$'); kill "$daemon"
while [[ -e /proc/$daemon/exe ]]; do sleep 0.1; done
bulkhead repo list; sleep 2.5`

// scan compares the grand's commits during its first scan with those after it.
func (e *engine) scan() error {
	if err := errors.Join(e.shell(fillWithText, e.volumes), e.shell(startDatabase, e.volumes, e.sockets(), strconv.Itoa(*scale))); err != nil {
		return err
	}
	commit := func(int) (float64, error) { return e.pgbench("tpcb-like", 1, 4**commits) }
	during := func(round int) (float64, error) {
		if err := e.shell(restartDaemon); err != nil {
			return 0, err
		}
		rate, err := commit(round)
		began := time.Now()
		if err := errors.Join(err, measure.Run("bulkhead", "repo", "secret", "scan", "shop")); err != nil {
			return 0, err
		}
		if time.Since(began) < 500*time.Millisecond {
			return 0, errors.New("the scan ended before the commits did; lower -commits")
		}
		return rate, nil
	}
	medians, err := measure.Medians(*rounds, during, commit)
	if err == nil {
		measure.Table("With no scan")
		measure.Row("pgbench writes, 1 client, during the first scan", "tps", medians[0], medians[1], measure.Target{AtLeast: 0.97})
	}
	return err
}
