package main

import (
	"cmp"
	"fmt"

	"bulkhead/bench/internal/measure"
)

// measureForks compares a fork of the large tree with one of the small tree.
func measureForks() error {
	const fork = `bulkhead repo fork $TREE --tag timed`
	const inImage = `cd $BULKHEAD_ROOT/mounts/$(bulkhead repo status $TREE -o json | grep -Pom1 '"guid": *"\K[^"]+')`
	measure.Table(fmt.Sprintf("With %d files", smallTree))
	for _, j := range []job{
		{name: "fork", prepare: `bulkhead repo delete $TREE:try --purge || true`, ours: fork},
		{name: "an agent's fork", ours: "BULKHEAD_AGENT=1 " + fork},
		{name: "an agent's fork after 10 edits", before: inImage + `; for file in repo/src/0/[0-4]/[05]0.txt; do echo edited >>"$file"; done`, ours: "BULKHEAD_AGENT=1 " + fork},
		{name: "an agent's fork after a new file in the folder that has half of them", before: inImage + `; mktemp -p repo/uploads`, ours: "BULKHEAD_AGENT=1 " + fork},
		{name: "fork with a mask", prepare: `bulkhead repo secret mask $TREE --path 'certs/*.key'`, ours: fork},
		{name: "fork with half of them in a volume", ours: fork, prepare: `
			bulkhead term connect $TREE -c 'docker volume create data'
			` + inImage + `
			mv repo/src docker/volumes/data/_data/; sync -f .`},
	} {
		var contenders []measure.Contender
		for _, count := range []int{*files, smallTree} {
			if err := script(count, j.prepare)(0); err != nil {
				return err
			}
			contenders = append(contenders, func(round int) (float64, error) {
				if err := script(count, cmp.Or(j.before, ":"))(round); err != nil {
					return 0, err
				}
				took, err := measure.Timed(script(count, j.ours))(round)
				if err != nil {
					return 0, err
				}
				return took, script(count, `bulkhead repo delete $TREE:timed --purge`)(round)
			})
		}
		took, err := measure.Medians(*rounds, contenders...)
		if err != nil {
			return err
		}
		measure.Row(fmt.Sprintf("%s, %d files", j.name, *files), "ms", took[0], took[1], measure.Target{AtMost: 1.5})
	}
	return nil
}
