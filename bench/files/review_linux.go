package main

import (
	"fmt"

	"bulkhead/bench/internal/measure"
)

// measureReview compares the large tree with the small one, each with 100 files changed in a new fork.
func measureReview() error {
	const (
		fork = `bulkhead repo delete $TREE:review --purge || true; bulkhead repo fork $TREE --tag review
			(cd $TREE; find src -type f) | shuf -n 100 --random-source=/bin/bash |
				bulkhead term connect $TREE:review -c 'while read -r file; do echo $RANDOM >>$file; done; sync -f .'`
		diff = `bulkhead repo diff $TREE:review --stat | sed -n 's/^Digest: //p' | grep . >digest`
	)
	measure.Table(fmt.Sprintf("With %d files", smallTree))
	for _, j := range []job{
		{name: "diff", before: fork, ours: diff},
		{name: "report", before: fork, ours: `bulkhead repo report $TREE:review | grep -c ^modified | grep -x 100`},
		{name: "apply", before: fork + "\n" + diff, ours: `bulkhead repo apply $TREE:review --digest $(cat digest) | grep -c ^modified | grep -x 100`},
	} {
		var contenders []measure.Contender
		for _, count := range []int{*files, smallTree} {
			contenders = append(contenders, func(round int) (float64, error) {
				if err := script(count, j.before)(round); err != nil {
					return 0, err
				}
				return measure.Timed(script(count, j.ours))(round)
			})
		}
		took, err := measure.Medians(*rounds, contenders...)
		if err != nil {
			return err
		}
		measure.Row(fmt.Sprintf("%s with 100 changed, %d files", j.name, *files), "ms", took[0], took[1], measure.Target{AtMost: 3})
	}
	return nil
}
