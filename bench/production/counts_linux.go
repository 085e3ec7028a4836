package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"bulkhead/bench/internal/measure"
)

// flushes prints how often the machine's disk is flushed for each of work's commits.
func (p pair) flushes(row string, commits int, work func(*engine) (float64, error)) error {
	if _, err := diskFlushes(); err != nil {
		log.Printf("flushes are not counted on this disk: %v", err)
		return nil
	}
	return p.compare(row, "", measure.Target{}, 1, func(e *engine) (float64, error) {
		before, beforeErr := diskFlushes()
		_, err := work(e)
		after, afterErr := diskFlushes()
		return (after - before) / float64(commits), errors.Join(beforeErr, err, afterErr)
	})
}

func diskFlushes() (float64, error) {
	var scratch unix.Stat_t
	if err := unix.Stat(os.Getenv("HOME"), &scratch); err != nil {
		return 0, err
	}
	disk := fmt.Sprintf("/sys/dev/block/%d:%d", unix.Major(scratch.Dev), unix.Minor(scratch.Dev))
	if _, err := os.Stat(disk + "/partition"); err == nil { // Only whole disks count flushes.
		disk += "/.."
	}
	stat, err := os.ReadFile(disk + "/stat")
	if err != nil {
		return 0, err
	}
	const flushRequests = 15 // Documentation/block/stat.rst
	fields := strings.Fields(string(stat))
	if len(fields) <= flushRequests || fields[flushRequests] == "0" {
		return 0, errors.New("it has had none")
	}
	return strconv.ParseFloat(fields[flushRequests], 64)
}
