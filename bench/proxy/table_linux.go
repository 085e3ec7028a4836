package main

import (
	"fmt"
	"regexp"

	"bulkhead/bench/internal/measure"
)

// work is measured three ways: through Bulkhead, through the baseline, and with no proxy.
type work struct {
	name, unit string
	target     measure.Target
	contenders []measure.Contender
}

const microseconds = "µs"

// threeWays takes the calls for Bulkhead and for the others apart, since their right replies differ.
func threeWays[T any](how func(string, T) measure.Contender, socket string, ours, theirs T) []measure.Contender {
	return []measure.Contender{how(socket, ours), how(haproxy, theirs), how(daemon, theirs)}
}

func besideHAProxy() []work {
	atLeast := func(ratio float64) measure.Target { return measure.Target{AtLeast: ratio} }
	half, anyones := measure.Target{AtMost: 0.5}, containers("", false)
	return []work{
		{"Ping, 32 connections", "/s", atLeast(1.5), threeWays[call](throughput, asTenant, ping, ping)},
		{"A 20 KB list, 32 connections", "/s", atLeast(1.5), threeWays(throughput, withOneRule, anyones, anyones)},
		{"Ping, added latency", microseconds, half, threeWays[call](latency, asTenant, ping, ping)},
		{"A 20 KB list, added latency", microseconds, half, threeWays(latency, withOneRule, anyones, anyones)},
		{"A tenant's create, with host settings that recur", "/s", atLeast(0.5), threeWays(throughput, asTenant, create(true, false), create(false, false))},
		{"A tenant's create, with no two alike", "/s", atLeast(0.3), threeWays(throughput, asTenant, create(true, true), create(false, true))},
		{"A read-only list, 20 KB, redacted", "/s", atLeast(0.5), threeWays(throughput, readOnly, containers("", true), anyones)},
		{"A tenant's containers, 20 KB, redacted", "/s", atLeast(0.5), threeWays(throughput, readOnlyTenant, containers(ownerLabel, true), anyones)},
		{"A tenant's volumes, 20 KB, filtered and redacted", "/s", atLeast(0.5), threeWays(throughput, readOnlyTenant, volumes(true), volumes(false))},
		{"A stream from the daemon", "GB/s", atLeast(1.5), threeWays(streamRate, allowStreams, download, download)},
		{"A stream to the daemon", "GB/s", atLeast(1.5), threeWays(streamRate, allowStreams, upload, upload)},
		{"A hijacked stream", "GB/s", atLeast(1.5), threeWays(streamRate, allowStreams, hijack, hijack)},
	}
}

func besidePeer() []work {
	twice, anyones, plain := measure.Target{AtLeast: 2}, containers("", false), create(false, true)
	return []work{
		{"Ping, 32 connections", "/s", twice, []measure.Contender{throughput(withOneRule, ping), throughput(*peer, ping)}},
		{"A 20 KB list, 32 connections", "/s", twice, []measure.Contender{throughput(withOneRule, anyones), throughput(*peer, anyones)}},
		{"A create under one rule", "/s", twice, []measure.Contender{throughput(withOneRule, plain), throughput(*peer, plain)}},
		{"A stream from the daemon", "GB/s", twice, []measure.Contender{streamRate(withOneRule, download), streamRate(*peer, download)}},
	}
}

func besideFewerRules() []work {
	both := func(name string, do call) work {
		return work{name + ", with 500 more rules", "/s", measure.Target{AtLeast: 0.9},
			[]measure.Contender{throughput(withManyRules, do), throughput(asTenant, do)}}
	}
	return []work{both("Ping", ping), both("A create with no two alike", create(true, true))}
}

func report(wanted *regexp.Regexp) error {
	if err := table("HAProxy", besideHAProxy(), wanted); err != nil {
		return err
	}
	return table("Without them", besideFewerRules(), wanted)
}

func table(baseline string, works []work, wanted *regexp.Regexp) error {
	measure.Table(baseline)
	for _, w := range works {
		if !wanted.MatchString(w.name) {
			continue
		}
		figures, err := measure.Medians(*rounds, w.contenders...)
		if err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
		if len(figures) == 3 {
			w.name += fmt.Sprintf(" (no proxy: %s)", measure.Round(figures[2]))
		}
		if w.unit == microseconds {
			figures[0], figures[1] = figures[0]-figures[2], figures[1]-figures[2]
		}
		measure.Row(w.name, w.unit, figures[0], figures[1], w.target)
	}
	return nil
}
