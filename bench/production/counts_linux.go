package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"bulkhead/bench/internal/measure"
)

// counts are those of the whole machine, in the order of countNames.
type counts [4]float64

const contextSwitches = 3

var countNames = [len(counts{})]string{"writes", "KiB written", "flushes", "context switches"}

// count prints what each of work's transactions costs. Unlike times, these figures do not depend on the hardware.
func (p pair) count(title string, transactions int, work func(*engine) (float64, error)) error {
	var costs [len(p)]counts
	for i, e := range p {
		var err error
		if costs[i], err = costOf(transactions, func() error { _, err := work(e); return err }); err != nil {
			return err
		}
	}
	for n, name := range countNames {
		measure.Row(name+" "+title, "", costs[0][n], costs[1][n], measure.Target{})
	}
	return nil
}

// costOf returns the counts for each of work's transactions.
func costOf(transactions int, work func() error) (counts, error) {
	unix.Sync()
	before, beforeErr := readCounts()
	err := work()
	after, afterErr := readCounts()
	for n := range after {
		after[n] = (after[n] - before[n]) / float64(transactions)
	}
	return after, errors.Join(beforeErr, err, afterErr)
}

func readCounts() (c counts, _ error) {
	// Only whole disks count flushes, and a filesystem with no disk of its own shows zeros.
	// The fields are in the kernel's Documentation/block/stat.rst.
	text, err := measure.Shell(`disk=/sys/dev/block/$(stat -c %Hd:%Ld "$1"); [[ ! -e $disk/partition ]] || disk+=/..
		awk '{ printf "%s %.0f %s ", $5, $7 / 2, $16 }' "$disk/stat" || echo 0 0 0; awk '$1 == "ctxt" { print $2 }' /proc/stat`, os.Getenv("HOME"))
	fields := strings.Fields(text)
	if err != nil || len(fields) != len(c) {
		return c, errors.Join(err, fmt.Errorf("its statistics are %q", text))
	}
	for i, field := range fields {
		if c[i], err = strconv.ParseFloat(field, 64); err != nil {
			break
		}
	}
	return c, err
}
