// Command production measures what a stack pays for running in a grand, beside plain Docker on the same disk.
//
//	make bench BENCH=production
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"strings"

	"bulkhead/bench/internal/measure"
)

var (
	rounds      = flag.Int("rounds", 5, "how many times each contender runs")
	pools       = flag.String("pools", "embedded,xfs", "the pools to measure")
	parts       = flag.String("parts", "commands,network,database,scan", "what to measure; the network only on the first pool")
	scale       = flag.Int("scale", 20, "pgbench's scale, at 15 MB each")
	commits     = flag.Int("commits", 400, "the transactions of one client in a round of writes")
	checkpoints = flag.Int("checkpoints", 24, "how many checkpoints make a day")
)

func main() {
	if len(os.Args) > 1 && roles[os.Args[1]] != nil {
		if err := roles[os.Args[1]](os.Args[2:]); err != nil {
			log.Fatal(err)
		}
		return
	}
	measure.Main(run)
}

func run(dir string) (retErr error) {
	if err := prepare(dir); err != nil {
		return err
	}
	plain, err := startPlain(dir)
	if err != nil {
		return err
	}
	defer func() { retErr = errors.Join(retErr, plain.stop()) }()
	for i, pool := range strings.Split(*pools, ",") {
		if err := compareOn(dir, pool, plain, i == 0); err != nil {
			return fmt.Errorf("on the %s pool: %w", pool, err)
		}
	}
	return nil
}

func compareOn(dir, pool string, plain *engine, withNetwork bool) (retErr error) {
	grand, err := startGrand(dir, pool)
	if err != nil {
		return err
	}
	defer func() { retErr = errors.Join(retErr, grand.stop()) }()
	fmt.Printf("\nPool: %s. Encrypted: %t.\n", pool, encrypted())
	measure.Table("Plain Docker")
	both := pair{grand, plain}
	for part := range strings.SplitSeq(*parts, ",") {
		switch part {
		case "commands":
			err = both.commands()
		case "network":
			if withNetwork {
				err = both.network()
			}
		case "database":
			err = both.database()
		case "scan":
			err = grand.scan()
		default:
			err = fmt.Errorf("there is no part %q", part)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// A pair is the grand, and then plain Docker.
type pair [2]*engine

func (p pair) each(do func(*engine) error) error { return errors.Join(do(p[0]), do(p[1])) }

// compare prints one row.
func (p pair) compare(work, unit string, target measure.Target, rounds int, once func(*engine) (float64, error)) error {
	on := func(e *engine) measure.Contender { return func(int) (float64, error) { return once(e) } }
	medians, err := measure.Medians(rounds, on(p[0]), on(p[1]))
	if err != nil {
		return fmt.Errorf("%s: %w", work, err)
	}
	measure.Row(work, unit, medians[0], medians[1], target)
	return nil
}
