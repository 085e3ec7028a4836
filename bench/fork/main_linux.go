// Fork times `bulkhead repo fork`, from the command to the first row served, against doing it by hand.
package main

import (
	_ "embed"
	"flag"
	"fmt"
	"strconv"
	"strings"
	"time"

	"bulkhead/bench/internal/measure"
)

var (
	//go:embed stack.sh
	stackScript string
	//go:embed twenty.yaml
	twentyContainers string

	rounds    = flag.Int("rounds", 3, "how many times each contender runs")
	megabytes = flag.Int("megabytes", 5120, "the size of the shop's data")
	interval  = flag.Duration("interval", 5*time.Second, "the interval of the 20 containers' health checks; 0 leaves that stack out")
	forks     = flag.Int("forks", 100, "which fork to compare with the first; 0 leaves out all that is about many forks")
	atOnce    = flag.Int("at-once", 20, "how many forks run at once")
)

func main() { measure.Main(run) }

func run(string) error {
	measure.Table("By hand")
	if *interval > 0 {
		if err := raceTwenty(); err != nil {
			return err
		}
	}
	shop, err := startGrand("shop", *megabytes, "")
	if err != nil {
		return err
	}
	extents, err := measure.Shell(`filefrag -e "$1" | grep -cE '^ *[0-9]+:'`, shop.image)
	if err != nil {
		return err
	}
	if err := shop.race(fmt.Sprintf("the shop, %d MB in %s extents", *megabytes, extents)); err != nil {
		return err
	}
	if err := shop.resetOutage(); err != nil || *forks == 0 {
		return err
	}
	if err := shop.lateFork(); err != nil {
		return err
	}
	return shop.crowd()
}

func raceTwenty() error {
	twenty, err := startGrand("twenty", 16, strings.ReplaceAll(twentyContainers, "INTERVAL", interval.String()))
	if err != nil {
		return err
	}
	if err := twenty.race(fmt.Sprintf("20 containers, checked every %v", *interval)); err != nil {
		return err
	}
	return measure.Run("bulkhead", "repo", "down", "--name", twenty.name)
}

func startGrand(name string, megabytes int, override string) (grand, error) {
	if _, err := measure.Shell(stackScript, name, strconv.Itoa(megabytes), override); err != nil {
		return grand{}, err
	}
	repo, err := describe("status", "--name", name)
	return grand{name, imageOf(repo.GUID)}, err
}

func (g grand) race(work string) error {
	times, err := measure.Medians(*rounds, g.timedFork("race"), g.byHand(1))
	if err == nil {
		measure.Row("fork to first row, re-keyed: "+work, "ms", times[0], times[1], measure.Target{AtMost: 0.33})
	}
	return err
}
