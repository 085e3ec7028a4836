package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"bulkhead/bench/internal/measure"
)

const pageSize, logPages = 8 << 10, 2048

func comparePauses(shop repo) error {
	log, err := os.Create(filepath.Join(shop.mount, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	if _, err := log.Write(make([]byte, pageSize*logPages)); err != nil {
		return err
	}
	if err := log.Sync(); err != nil {
		return err
	}
	fork := func(round int) (float64, error) {
		tag := fmt.Sprint("started-", round)
		worst, err := worstCommit(log, func() error { return shop.fork(tag) })
		return worst, errors.Join(err, shop.stopFork(tag))
	}
	reflink := func(round int) (float64, error) {
		return worstCommit(log, func() error {
			return measure.Run("cp", "--reflink=always", shop.image(), inState("pool", "copies", fmt.Sprint("reflink-", round)))
		})
	}
	worst, err := measure.Medians(*rounds, settled(fork), settled(reflink))
	if err != nil {
		return err
	}
	measure.Row("the parent's worst commit during a whole fork, against `cp --reflink`", "ms", worst[0], worst[1], measure.Target{AtMost: 0.1})
	return nil
}

// worstCommit commits as a database does, by overwriting a page of its log and flushing it, for as long
// as work lasts. It returns the milliseconds of the slowest commit.
func worstCommit(log *os.File, work func() error) (worst float64, _ error) {
	done, page := make(chan error, 1), make([]byte, pageSize)
	go func() { done <- work() }()
	for n := int64(0); ; n++ {
		began := time.Now()
		_, err := log.WriteAt(page, n%logPages*pageSize)
		if err := errors.Join(err, unix.Fdatasync(int(log.Fd()))); err != nil {
			return 0, errors.Join(err, <-done)
		}
		worst = max(worst, measure.Milliseconds(time.Since(began)))
		select {
		case err := <-done:
			return worst, err
		case <-time.After(time.Millisecond):
		}
	}
}
