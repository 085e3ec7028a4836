package main

import (
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"bulkhead/bench/internal/measure"
)

// lateFork times a fork beside no others, and then beside many that are stopped.
func (g grand) lateFork() error {
	first, err := measure.Medians(*rounds, g.timedFork("first"))
	if err != nil {
		return err
	}
	for i := 1; i < *forks; i++ {
		if _, err := describe("fork", "--parent", g.name, "--tag", fmt.Sprint("kept", i), "--no-start"); err != nil {
			return err
		}
	}
	late, err := measure.Medians(*rounds, g.timedFork("late"))
	if err != nil {
		return err
	}
	measure.Table("The first fork")
	measure.Row(fmt.Sprintf("fork number %d", *forks), "ms", late[0], first[0], measure.Target{AtMost: 1.2})
	return nil
}

// crowd makes many forks at the same moment, has them all serve, freezes them, and stops them. Then it does as many by hand.
func (g grand) crowd() error {
	running := make([]description, *atOnce)
	began := time.Now()
	err := together(len(running), func(i int) (err error) {
		running[i], err = g.fork(fmt.Sprint("crowd", i))
		return err
	})
	if err != nil {
		return err
	}
	took := time.Since(began)
	if err := together(len(running), func(i int) error { return running[i].serves() }); err != nil {
		return err
	}
	busy, err := processesOfForks()
	if err != nil {
		return err
	}
	if err := timeFreeze(running); err != nil {
		return err
	}
	if err := together(len(running), func(i int) error { return measure.Run("bulkhead", "repo", "down", "--name", running[i].Name) }); err != nil {
		return err
	}
	left, err := processesOfForks()
	if err != nil {
		return err
	}
	byHand, err := g.byHand(*atOnce)(0)
	if err != nil {
		return err
	}
	measure.Table("By hand")
	measure.Row(fmt.Sprintf("%d forks at once", *atOnce), "s", took.Seconds(), byHand/1000, measure.Target{AtMost: 0.4})
	fmt.Printf("\nThe forks had %d processes. Stopped, they have %d (target: 0).\n", busy, left)
	return nil
}

// timeFreeze checks each round that the kernel has suspended every fork when the command returns.
func timeFreeze(running []description) error {
	times, err := measure.Medians(*rounds, func(round int) (float64, error) {
		took, err := measure.Timed(func(int) error { return measure.Run("bulkhead", "freeze") })(round)
		if err != nil {
			return 0, err
		}
		frozen, err := measure.Shell(`find /sys/fs/cgroup -regex '.*/bulkhead-forks/[^/]*/cgroup.events' -exec cat {} + | grep -c 'frozen 1'`)
		if err == nil && frozen != strconv.Itoa(len(running)) {
			err = fmt.Errorf("%s of %d forks are frozen", frozen, len(running))
		}
		return took, errors.Join(err, measure.Run("bulkhead", "thaw"), together(len(running), func(i int) error { return running[i].serves() }))
	})
	if err == nil {
		measure.Table("The limit")
		measure.Row(fmt.Sprintf("`freeze` with %d running forks", len(running)), "ms", times[0], 1000, measure.Target{AtMost: 1})
	}
	return err
}

func together(count int, work func(i int) error) error {
	errs := make([]error, count)
	var all sync.WaitGroup
	for i := range errs {
		all.Go(func() { errs[i] = work(i) })
	}
	all.Wait()
	return errors.Join(errs...)
}

// processesOfForks counts those in the cgroup that holds every fork's cell and sandboxes.
func processesOfForks() (int, error) {
	count, err := measure.Shell(`{ grep -ls /bulkhead-forks/ /proc/[0-9]*/cgroup || true; } | wc -l`)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(count)
}
