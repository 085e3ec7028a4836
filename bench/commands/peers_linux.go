package main

import (
	"os"

	"bulkhead/bench/internal/measure"
)

// peer is a job as Bulkhead and as another program do it. Each side is a line of bash.
type peer struct {
	title, ours, theirs string
	// before runs ahead of either side, and is not timed.
	before string
	slow   bool
}

// peers are in order: the later backups need the first. DOCKER_HOST is the fork's, and MOUNT the grand's files.
func peers() []peer {
	const (
		sharedSSH = `ssh -S "$STORE.ssh" -o ControlMaster=auto -o ControlPersist=1m root@server true`
		backup    = `bulkhead repo backup GRAND --to "$STORE/ours"`
		restic    = `restic -q -r "$STORE/theirs" `
	)
	return []peer{
		{title: "`--version` beside `docker --version`", ours: "bulkhead --version", theirs: "docker --version"},
		{title: "`repo status` beside `docker ps -a`", ours: "bulkhead repo status FORK", theirs: "docker ps -a"},
		{title: "`term connect -c true` beside `docker exec`", ours: "bulkhead term connect FORK -c true", theirs: "docker exec web true"},
		{title: "`-m prod repo list` beside `ssh true`", ours: "bulkhead -m prod repo list", theirs: sharedSSH, before: sharedSSH},
		{title: "`audit log --repo` beside `grep`", ours: "bulkhead audit log --repo app-17", theirs: `grep -hF '"app-17"' "$BULKHEAD_ROOT"/audit.log* | cat`, slow: true},
		{title: "`audit verify` beside `sha256sum`", ours: "bulkhead audit verify", theirs: `sha256sum "$BULKHEAD_ROOT"/audit.log*`, slow: true},
		{
			title: "first `repo backup` beside restic", slow: true,
			ours: `rm -rf "$STORE/ours"; ` + backup, theirs: `rm -rf "$STORE/theirs"; ` + restic + "init; " + restic + `backup -x "$MOUNT"`,
		},
		{title: "next `repo backup` beside restic", ours: backup, theirs: restic + `backup -x "$MOUNT"`, slow: true},
		{
			title: "`repo restore` beside restic", slow: true,
			ours:   `bulkhead repo restore GRAND --from "$STORE/ours" --as restored`,
			theirs: restic + `restore latest --target "$STORE/files"; sync -f "$STORE/files"`,
			before: `rm -rf "$STORE/files"; ! bulkhead repo delete restored --confirm restored || bulkhead repo purge restored --confirm restored`,
		},
	}
}

func timePeers(h host, peers []peer) (times [][]float64, _ error) {
	if err := os.Setenv("RESTIC_PASSWORD", "for the benchmark"); err != nil {
		return nil, err
	}
	for _, p := range peers {
		medians, err := measure.Medians(roundsFor(p.slow), p.side(h, p.ours), p.side(h, p.theirs))
		if err != nil {
			return nil, err
		}
		times = append(times, medians)
	}
	return times, nil
}

func (p peer) side(h host, line string) measure.Contender {
	shell := func(line string) error {
		_, err := measure.Shell("exec >/dev/null\n" + h.expand(line))
		return err
	}
	return func(round int) (float64, error) {
		if err := shell(p.before); err != nil {
			return 0, err
		}
		return measure.Timed(func(int) error { return shell(line) })(round)
	}
}
