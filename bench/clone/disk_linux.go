package main

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"bulkhead/bench/internal/measure"
)

const diskLimit = 5 // MiB

// usedBeside is the MiB that the pool holds, with its metadata, less what r itself has written.
func usedBeside(r repo) (float64, error) {
	var pool unix.Statfs_t
	err := errors.Join(settle(), unix.Statfs(inState("pool"), &pool))
	now, statusErr := find(r.name)
	return float64(int64(pool.Blocks-pool.Bfree)*pool.Frsize-now.occupied) / (1 << 20), errors.Join(err, statusErr)
}

func growthBeside(r repo, work func(round int) error) measure.Contender {
	return func(round int) (float64, error) {
		before, beforeErr := usedBeside(r)
		err := work(round)
		after, afterErr := usedBeside(r)
		return after - before, errors.Join(beforeErr, err, afterErr)
	}
}

func (r repo) stopFork(tag string) error {
	return measure.Run("bulkhead", "repo", "down", r.name+":"+tag, "--unmount")
}

func compareDisk(shop repo) error {
	unused := growthBeside(shop, func(round int) error { return shop.fork(fmt.Sprint("unused-", round), "--no-start") })
	stopped := growthBeside(shop, func(round int) error {
		tag := fmt.Sprint("stopped-", round)
		return errors.Join(shop.fork(tag), shop.stopFork(tag))
	})
	sizes, err := measure.Medians(*rounds, unused, stopped)
	if err != nil {
		return err
	}
	measure.Row("disk of a fork that never ran, against the limit", "MiB", sizes[0], diskLimit, measure.Target{AtMost: 1})
	measure.Row("disk of a fork that ran and was stopped, against the limit", "MiB", sizes[1], diskLimit, measure.Target{AtMost: 1})
	return nil
}
