// Command clone measures what a fork costs in storage: its time, its parent's pause, and its disk.
//
//	make bench BENCH=clone
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"

	"bulkhead/bench/internal/measure"
	"bulkhead/internal/api"
)

var (
	rounds  = flag.Int("rounds", 5, "how many times each contender runs; the quick ones run five times as often")
	extents = flag.Int("extents", 200_000, "the least number of extents in the large image")
)

func main() { measure.Main(run) }

// The parent is examples/shop. btrfs clones a nodatacow file only into another, hence chattr.
const setUp = `
cp -r examples/shop "$HOME"
PATH=$PATH:$PWD/.cache/tools/bin "$HOME/shop/prepare.sh"
bulkhead repo create empty --size 2G --no-encrypt
bulkhead repo create shop --size 128G --no-encrypt --from "$HOME/shop"
bulkhead repo up shop
mkdir "$BULKHEAD_ROOT/pool/copies"
chattr +C "$BULKHEAD_ROOT/pool/copies"`

func run(string) error {
	if _, err := measure.Shell(setUp); err != nil {
		return err
	}
	shop, err := find("shop")
	if err != nil {
		return err
	}
	count, err := fragment(shop, *extents)
	if err != nil {
		return err
	}
	fmt.Printf("\nThe parent is examples/shop, running, in a 128 GiB image with %d extents.\n", count)
	measure.Table("Baseline")
	return errors.Join(compareTimes(shop), compareDisk(shop), comparePauses(shop))
}

type repo struct {
	name, subvolume, mount string
	occupied               int64
}

func inState(path ...string) string {
	return filepath.Join(append([]string{os.Getenv("BULKHEAD_ROOT")}, path...)...)
}

func find(name string) (repo, error) {
	out, err := measure.Output("bulkhead", "repo", "status", name, "-o", "json")
	if err != nil {
		return repo{}, err
	}
	var status struct{ Data api.Repo }
	err = json.Unmarshal([]byte(out), &status)
	return repo{name, inState("pool", "images", status.Data.GUID), inState("mounts", status.Data.GUID), status.Data.Occupied}, err
}

func (r repo) image() string { return filepath.Join(r.subvolume, "image") }

func (r repo) fork(tag string, flags ...string) error {
	return measure.Run(append([]string{"bulkhead", "repo", "fork", r.name, "--tag", tag}, flags...)...)
}

// settle commits the pool, so that a contender does not pay for the one before.
func settle() error { return measure.Run("sync", "--file-system", inState("pool")) }

func settled(contender measure.Contender) measure.Contender {
	return func(round int) (float64, error) {
		if err := settle(); err != nil {
			return 0, err
		}
		return contender(round)
	}
}

// Every copy stays to the end, so that no round pays for the removal of another's.
func compareTimes(shop repo) error {
	fork := func(r repo) measure.Contender {
		return settled(measure.Timed(func(round int) error { return r.fork(fmt.Sprint("quick-", round), "--no-start") }))
	}
	bare := settled(measure.Timed(func(round int) error {
		return errors.Join(
			measure.Run("sync", "--file-system", shop.mount),
			measure.Run("btrfs", "subvolume", "snapshot", shop.subvolume, inState("pool", "copies", fmt.Sprint("snapshot-", round))),
		)
	}))
	times, err := measure.Medians(5**rounds, fork(shop), bare, fork(repo{name: "empty"}))
	if err != nil {
		return err
	}
	measure.Row("`fork --no-start`, against `sync -f` and `btrfs subvolume snapshot`", "ms", times[0], times[1], measure.Target{AtMost: 3})
	measure.Row("the same, against that of an empty repo", "ms", times[0], times[2], measure.Target{AtMost: 2})
	return nil
}
