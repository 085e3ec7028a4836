// Mirror times a refresh that replaces a third of the columns, against pg_dump and pg_restore with nothing replaced.
package main

import (
	_ "embed"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"bulkhead/bench/internal/measure"
	"bulkhead/internal/testhost"
)

// rowsPerMegabyte is for each of the two tables.
const rowsPerMegabyte = 1300

var (
	//go:embed stack.sh
	stackScript string
	//go:embed rows.sql
	rowsScript string

	rounds    = flag.Int("rounds", 3, "how many times each contender runs")
	megabytes = flag.Int("megabytes", 5120, "the size of the database")
)

const (
	psql = "docker exec -i db psql -qAth /tmp -U postgres -v ON_ERROR_STOP=1"
	// dumpAndRestore ends with a checkpoint, since a refresh ends with its data on disk.
	dumpAndRestore = `docker exec -e PGHOST=/tmp -e PGUSER=postgres db sh -ec 'pg_dump -Fd -j2 -f /data/dump shop
		psql -qc "CREATE DATABASE restored"; pg_restore -j2 -d restored /data/dump; psql -qc CHECKPOINT'`
	peakMemory = `awk '/^VmHWM/ { print $2 / 1024 }' "/proc/$(pgrep -of '^[^ ]*bulkhead daemon')/status"`
)

func main() { measure.Main(run) }

func run(dir string) error {
	socket, folder := testhost.Dockerd(measure.Fixtures(dir)), filepath.Join(dir, "shop")
	if err := os.Setenv("DOCKER_HOST", "unix://"+socket); err != nil {
		return err
	}
	if _, err := measure.Shell(stackScript, folder); err != nil {
		return err
	}
	size := fmt.Sprintf("--size=%dM", 2**megabytes+3072)
	if _, err := fill(*megabytes / 10); err != nil {
		return err
	}
	err := measure.Run("bulkhead", "mirror", "create", "copy", "--from", folder, "--from-docker", socket, "--rules", filepath.Join(dir, "rules.yaml"), size, "--no-encrypt")
	if err != nil {
		return err
	}
	smallMemory, err := number(peakMemory)
	if err != nil {
		return err
	}
	measure.Table("Baseline")
	if err := raceRefresh(); err != nil {
		return err
	}
	memory, err := number(peakMemory)
	if err != nil {
		return err
	}
	measure.Row("the daemon's peak memory, against that at a tenth of the rows", "MiB", memory, smallMemory, measure.Target{})
	measure.Row("the same, against the limit", "MiB", memory, 256, measure.Target{AtMost: 1})
	return raceForks(folder, socket, size)
}

// fill returns the database's real size in megabytes.
func fill(megabytes int) (float64, error) {
	return number(psql+` -v rows="$1" <<<"$2 SELECT pg_database_size('shop') / 1048576;"`, strconv.Itoa(max(1, megabytes)*rowsPerMegabyte), rowsScript)
}

func number(script string, args ...string) (float64, error) {
	text, err := measure.Shell(script, args...)
	if err != nil {
		return 0, err
	}
	return strconv.ParseFloat(text, 64)
}

// timedThen times one script, and then runs another that clears up.
func timedThen(script, after string) measure.Contender {
	timed := measure.Timed(func(int) error { _, err := measure.Shell(script); return err })
	return func(round int) (float64, error) {
		milliseconds, err := timed(round)
		if err == nil {
			_, err = measure.Shell(after + "; sync")
		}
		return milliseconds, err
	}
}

func raceRefresh() error {
	size, err := fill(*megabytes)
	if err != nil {
		return err
	}
	times, err := measure.Medians(*rounds,
		timedThen("bulkhead mirror refresh copy", ":"),
		timedThen(dumpAndRestore, psql+" -c 'DROP DATABASE restored'; docker exec db rm -r /data/dump"))
	if err == nil {
		measure.Row(fmt.Sprintf("a refresh of %.0f MB, against `pg_dump -Fd -j2` and `pg_restore -j2`", size), "s", times[0]/1000, times[1]/1000, measure.Target{AtMost: 1})
	}
	return err
}

// raceForks moves the same stack in as a grand.
func raceForks(folder, socket, size string) error {
	_, err := measure.Shell(`bulkhead repo create shop --from "$1" --from-docker "$2" "$3" --stop-source --no-encrypt; bulkhead repo up shop`, folder, socket, size)
	if err != nil {
		return err
	}
	fork := func(parent string) measure.Contender {
		return timedThen(fmt.Sprintf(`bulkhead repo fork %s --tag race
			[[ $(bulkhead term connect -r %[1]s:race -c "%s shop -c 'SELECT id FROM orders WHERE id = 1'" </dev/null) == 1 ]]`, parent, psql), "bulkhead repo delete "+parent+":race --purge")
	}
	times, err := measure.Medians(*rounds, fork("copy"), fork("shop"))
	if err == nil {
		measure.Row("fork to first row, against a fork of a grand", "ms", times[0], times[1], measure.Target{AtMost: 1})
	}
	return err
}
