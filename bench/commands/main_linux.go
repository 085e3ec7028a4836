// Commands times each command through the command line, MCP and SSH, on a small host and then on a large one.
package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"bulkhead/bench/internal/measure"
	"bulkhead/internal/testhost"
)

var (
	rounds = flag.Int("rounds", 5, "how many times each contender runs; a slow one runs a fifth as often")
	shrink = flag.Int("shrink", 1, "divide the large host's sizes by this")
	only   = flag.String("only", "", "time only the rows whose titles match this regular expression; the last table is \"costs\"")
)

const enablePreviews = `mkdir -p "$BULKHEAD_ROOT"; printf '[preview]\naddress = "127.0.0.1:8099"\n' >"$BULKHEAD_ROOT/config.toml"`

func main() { measure.Main(run) }

func run(dir string) error {
	wanted, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	commands := slices.DeleteFunc(commands(), func(c command) bool { return !wanted.MatchString(c.title) })
	peers := slices.DeleteFunc(peers(), func(p peer) bool { return !wanted.MatchString(p.title) })
	busybox := testhost.BusyboxTar(measure.Fixtures(dir))
	if _, err := measure.Shell(enablePreviews); err != nil {
		return err
	}
	if err := startSSH(dir); err != nil {
		return err
	}
	doors, err := openDoors()
	if err != nil {
		return err
	}
	defer doors.Close()

	var results []result
	for _, h := range []host{smallHost(dir), largeHost(dir, *shrink)} {
		if err := h.fill(busybox); err != nil {
			return err
		}
		r := result{host: h}
		if r.commands, err = timeCommands(h, doors, commands); err != nil {
			return err
		}
		if r.peers, err = timePeers(h, peers); err != nil {
			return err
		}
		if wanted.MatchString("costs") {
			if r.costs, err = h.costs(); err != nil {
				return err
			}
		}
		results = append(results, r)
	}
	printTables(commands, peers, results[0], results[1])
	return nil
}

// startSSH makes the machine "prod", which is this host through a real sshd.
func startSSH(dir string) error {
	if err := os.Setenv("PATH", filepath.Join(dir, "ssh/bin")+":"+os.Getenv("PATH")); err != nil {
		return err
	}
	_, err := measure.Shell(`scripts/test-sshd.sh "$1/ssh"; bulkhead machine add prod root@server; bulkhead -m prod repo list`, dir)
	return err
}

func roundsFor(slow bool) int {
	if slow {
		return max(1, *rounds/5)
	}
	return *rounds
}

// result has a host's figures: for each command one a door, and for each peer ours and theirs.
type result struct {
	host            host
	commands, peers [][]float64
	costs           []cost
}

func printTables(commands []command, peers []peer, small, large result) {
	fmt.Printf("\nSmall: %s.\nLarge: %s.\n", small.host, large.host)
	fmt.Print("\n| Milliseconds | CLI, small | CLI, large | SSH, small | SSH, large | MCP, small | MCP, large |\n|---|--:|--:|--:|--:|--:|--:|\n")
	for i, c := range commands {
		cells := make([]string, 6)
		for door := range small.commands[i] {
			cells[2*door], cells[2*door+1] = measure.Round(small.commands[i][door]), measure.Round(large.commands[i][door])
		}
		fmt.Printf("| %s | %s |\n", c.title, strings.Join(cells, " | "))
	}

	measure.Table("Peer")
	for i, p := range peers {
		for _, r := range []result{small, large} {
			measure.Row(p.title+", "+r.host.name, "ms", r.peers[i][0], r.peers[i][1], measure.Target{})
		}
	}

	fmt.Print("\n| Cost | Small | Large |\n|---|--:|--:|\n")
	for i, c := range small.costs {
		fmt.Printf("| %s | %s %s | %s %[3]s |\n", c.title, measure.Round(c.figure), c.unit, measure.Round(large.costs[i].figure))
	}
}
