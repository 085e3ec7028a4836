package main

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"bulkhead/bench/internal/measure"
)

// resetOutage compares how long production serves no row during a reset and during a restart of its containers.
func (g grand) resetOutage() error {
	outageOf := func(script string) measure.Contender {
		return func(int) (float64, error) {
			id, err := measure.Shell(`bulkhead repo checkpoint "$1" -o json | grep -Pom1 '"id": *"\K[^"]+'`, g.name)
			if err != nil {
				return 0, err
			}
			return longestOutage(func() error { _, err := measure.Shell(script, g.name, id); return err })
		}
	}
	times, err := measure.Medians(*rounds,
		outageOf(`bulkhead repo reset "$1" --to "$2"`), outageOf(`bulkhead term connect "$1" -c 'docker compose restart'`))
	if err == nil {
		measure.Table("`docker compose restart`")
		measure.Row("production's outage in `repo reset`", "ms", times[0], times[1], measure.Target{AtMost: 1.2})
	}
	return err
}

// longestOutage returns the most milliseconds between two rows that the shop served, from before work until after it.
func longestOutage(work func() error) (float64, error) {
	done, finish := context.WithCancelCause(context.Background())
	go func() { finish(work()) }()
	var longest time.Duration
	for last := time.Now(); time.Since(last) < time.Minute; time.Sleep(50 * time.Millisecond) {
		isOver := done.Err() != nil
		if !grandServes() {
			continue
		}
		if longest, last = max(longest, time.Since(last)), time.Now(); !isOver {
			continue
		}
		if err := context.Cause(done); !errors.Is(err, context.Canceled) {
			return 0, err
		}
		return measure.Milliseconds(longest), nil
	}
	return 0, errors.Join(errors.New("the shop did not come back"), context.Cause(done))
}

func grandServes() bool {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 250 * time.Millisecond}
	reply, err := client.Get("http://127.0.0.1:8080/cgi-bin/orders")
	if err != nil {
		return false
	}
	defer reply.Body.Close()
	row, err := io.ReadAll(reply.Body)
	return expectRow(string(row), err) == nil
}
