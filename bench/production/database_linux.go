package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"

	"bulkhead/bench/internal/measure"
)

// pgbench runs on the host and uses the server's unix socket, since `docker exec` makes a grand take a
// checkpoint. A link keeps the socket's path short.
const startDatabase = `
docker run --detach --name db --env PGUSER=shop --env PGDATABASE=shop --env PGPASSWORD=bench \
	--volume db:/var/lib/postgresql --volume sockets:/tmp database
ln -sfT "$1/sockets/_data" "$2"
export PGHOST=$2 PGUSER=shop PGDATABASE=shop
for _ in {1..600}; do pg_isready && break; sleep 0.1; done
pgbench --initialize --init-steps=dtGvp --quiet --scale "$3"
psql --command CHECKPOINT`

func (e *engine) sockets() string { return os.Getenv("HOME") + "/sockets-" + e.port }

var tpsLine = regexp.MustCompile(`(?m)^tps = ([0-9.]+) \(without initial`)

// pgbench returns transactions per second.
func (e *engine) pgbench(script string, clients, each int) (float64, error) {
	report, err := measure.Output("pgbench", "--host", e.sockets(), "--username=shop", "--no-vacuum", "--protocol=prepared",
		"--builtin", script, "--client", strconv.Itoa(clients), "--transactions", strconv.Itoa(each), "shop")
	if err != nil {
		return 0, err
	}
	found := tpsLine.FindStringSubmatch(report)
	if found == nil {
		return 0, fmt.Errorf("pgbench printed no rate:\n%s", report)
	}
	return strconv.ParseFloat(found[1], 64)
}

// settle writes the tables out, so that the next round does not pay for this one.
func (e *engine) settle() error {
	return measure.Run("psql", "--host", e.sockets(), "--username=shop", "--command=CHECKPOINT", "shop")
}

// tables runs a command on the files of the database's tables.
func (e *engine) tables(command string) error {
	return e.shell(`find "$1/db/_data/data/base" -type f -size +1M -exec `+command+` \; >/dev/null`, e.volumes)
}

func (p pair) database() error {
	err := p.each(func(e *engine) error { return e.shell(startDatabase, e.volumes, e.sockets(), strconv.Itoa(*scale)) })
	if err != nil {
		return err
	}
	if err := p.transactions("fresh", 0.8); err != nil {
		return err
	}
	for range *checkpoints {
		err := p.each(func(e *engine) error {
			_, err := e.pgbench("tpcb-like", 8, max(1, *commits/8))
			return errors.Join(err, e.settle(), e.checkpoint())
		})
		if err != nil {
			return err
		}
	}
	if err := p.transactions(fmt.Sprintf("after %d checkpoints", *checkpoints), 0.6); err != nil {
		return err
	}
	return p[1].shell(`docker rm --force db; docker volume rm db sockets`) // The next pool's baseline starts fresh too.
}

func (p pair) transactions(age string, leastWrites float64) error {
	reads, writes := measure.Target{AtLeast: 0.9}, measure.Target{AtLeast: leastWrites}
	read := func(before string, each int) func(*engine) (float64, error) {
		return func(e *engine) (float64, error) {
			if err := errors.Join(e.settle(), e.tables(before)); err != nil {
				return 0, err
			}
			return e.pgbench("select-only", 8, each)
		}
	}
	write := func(clients, each int) func(*engine) (float64, error) {
		return func(e *engine) (float64, error) { return e.pgbench("tpcb-like", clients, each) }
	}
	const uncache = "dd if={} iflag=nocache count=0 status=none"
	return errors.Join(
		p.compare("pgbench reads from disk, "+age, "tps", reads, *rounds, read(uncache, *commits)),
		p.compare("context switches per read from disk, "+age, "", measure.Target{}, 1, func(e *engine) (float64, error) {
			if err := e.tables(uncache); err != nil {
				return 0, err
			}
			cost, err := costOf(8**commits, func() error { _, err := e.pgbench("select-only", 8, *commits); return err })
			return cost[contextSwitches], err
		}),
		p.compare("pgbench reads from memory, "+age, "tps", reads, *rounds, read("cat {}", 4**commits)),
		p.compare("pgbench writes, 1 client, "+age, "tps", writes, *rounds, write(1, *commits)),
		p.compare("pgbench writes, 8 clients, "+age, "tps", writes, *rounds, write(8, max(1, *commits/4))),
		p.count("per commit, "+age, *commits, write(1, *commits)),
	)
}
