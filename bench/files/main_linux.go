// Command files times the commands that handle a repo's files, on a small tree and on a large one,
// each beside the plain tool that does the same job on the host's disk.
//
//	make bench BENCH=files
package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"bulkhead/bench/internal/measure"
)

const (
	smallTree     = 1000
	jobsUpToScans = 3
)

var (
	rounds    = flag.Int("rounds", 3, "how many times each fork and later scan is timed; the other jobs run once")
	files     = flag.Int("files", 1_000_000, "how many files the large tree has")
	forksOnly = flag.Bool("forks", false, "time only the scans, the forks and the reviews of 100 changed files")
)

// A job is two scripts that do the same. They have $TREE, which is a folder and a repo.
type job struct {
	name, baseline string
	// prepare runs before the rounds, and before ahead of each fork. Neither is timed.
	prepare, before, ours, theirs string
	once                          bool
}

// Each job finds things as the one before left them. One file in a hundred is edited in the fork.
var jobs = []job{
	{
		name: "create --from", baseline: "cp -a, sync", once: true,
		ours:   `bulkhead repo create $TREE --from $TREE --size 20G --no-encrypt --no-lift`,
		theirs: `cp -a $TREE $TREE.copy; sync -f .`,
	},
	{
		name: "first scan", baseline: "grep -rE", once: true,
		ours:   `bulkhead repo secret scan $TREE | grep DB_PASSWORD`,
		theirs: `grep -rE 'PASSWORD=|PRIVATE KEY|AKIA[A-Z2-7]{16}' $TREE`,
	},
	{
		name: "later scan", baseline: "find -cnewer",
		ours:   `bulkhead repo secret scan $TREE | grep DB_PASSWORD`,
		theirs: `find $TREE -cnewer $TREE.copy`,
	},
	{
		name: "lift", baseline: "grep -rF", once: true,
		ours:   `bulkhead repo secret lift $TREE | grep '^lifted DB_PASSWORD'`,
		theirs: `grep -rF not-a-real-password $TREE`,
	},
	{
		name: "diff", baseline: "diff -rq",
		prepare: `bulkhead repo fork $TREE --tag try; bulkhead term connect $TREE:try -c 'bash edit.sh'; cd $TREE; bash edit.sh`,
		ours:    `bulkhead repo diff $TREE:try --stat | sed -n 's/^Digest: //p' | grep . >digest`,
		theirs:  `diff -rq $TREE $TREE.copy || test $? = 1`, once: true,
	},
	{
		name: "report", baseline: "diff -ru", once: true,
		ours:   `bulkhead repo report $TREE:try | grep -c '^+edited'`,
		theirs: `diff -ru $TREE.copy $TREE || test $? = 1`,
	},
	{
		name: "apply", baseline: "rsync -a, sync", once: true,
		ours:   `bulkhead repo apply $TREE:try --digest $(cat digest) | grep -c ^modified`,
		theirs: `rsync -a $TREE/ $TREE.copy; sync -f .`,
	},
	{
		name: "sync --push", baseline: "rsync -a", once: true,
		prepare: `cd $TREE; bash edit.sh`,
		ours:    `bulkhead repo sync $TREE:try --push $TREE`,
		theirs:  `rsync -a $TREE/ $TREE.copy`,
	},
}

func main() { measure.Main(run) }

func run(dir string) error {
	if err := os.Chdir(dir); err != nil {
		return err
	}
	if err := measure.Run("bulkhead", "repo", "list"); err != nil { // It starts the daemon.
		return err
	}
	measure.Table("Plain tool")
	for _, count := range []int{smallTree, *files} {
		if err := grow(filepath.Join(dir, treeOf(count)), count); err != nil {
			return err
		}
		for i, j := range jobs {
			if *forksOnly && i == jobsUpToScans {
				break
			}
			if err := j.measure(count); err != nil {
				return err
			}
		}
	}
	if err := measureReview(); err != nil {
		return err
	}
	if err := measureForks(); err != nil {
		return err
	}
	peak, err := measure.Shell(`awk '/^VmHWM/ { print int($2 / 1024) }' /proc/$(pgrep -f 'bulkhead daemon$')/status`)
	fmt.Printf("\nThe daemon's memory peaked at %s MiB.\n", peak)
	return err
}

func treeOf(count int) string { return "tree" + strconv.Itoa(count) }

func script(count int, text string) func(round int) error {
	return func(int) error {
		_, err := measure.Shell("TREE=$1; "+text, treeOf(count))
		return err
	}
}

func (j job) measure(count int) error {
	if err := script(count, j.prepare+"\nsync -f .")(0); err != nil {
		return err
	}
	times := *rounds
	if j.once {
		times = 1
	}
	took, err := measure.Medians(times, measure.Timed(script(count, j.ours)), measure.Timed(script(count, j.theirs)))
	if err == nil {
		measure.Row(fmt.Sprintf("%s, %d files, against `%s`", j.name, count, j.baseline), "ms", took[0], took[1], measure.Target{})
	}
	return err
}
