// Audit times `bulkhead audit log --since 1h` on a long log, against a short one.
package main

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"bulkhead/bench/internal/measure"
	"bulkhead/internal/audit"
)

const (
	short  = 1000
	recent = 100
	// segment is the size at which the daemon starts a new file.
	segment = 16 << 20
)

var (
	rounds  = flag.Int("rounds", 21, "how many times each contender runs")
	records = flag.Int("records", 1_000_000, "the length of the long log")
)

func main() { measure.Main(run) }

func run(dir string) error {
	var contenders []measure.Contender
	for i, count := range []int{*records, short} {
		path := filepath.Join(dir, fmt.Sprint("log", i), "audit.log")
		if err := fill(path, count); err != nil {
			return err
		}
		contenders = append(contenders, measure.Timed(func(int) error {
			text, err := measure.Output("bulkhead", "audit", "log", "--file", path, "--since", "1h")
			if shown := strings.Count(text, "\n") + 1; err == nil && shown != recent {
				err = fmt.Errorf("it showed %d records, not %d", shown, recent)
			}
			return err
		}))
	}
	times, err := measure.Medians(*rounds, contenders...)
	if err == nil {
		measure.Table(fmt.Sprintf("With %d records", short))
		measure.Row(fmt.Sprintf("`audit log --since 1h`, %d records of which %d are that recent", *records, recent), "ms", times[0], times[1], measure.Target{AtMost: 2})
	}
	return err
}

// fill writes a log as the daemon would have, with a record each second up to two hours ago, and then the recent ones.
func fill(path string, count int) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	hash := strings.Repeat("0", 64)
	record := audit.Record{Version: 1, Previous: hash, Event: audit.Event{
		Caller: audit.Caller{UID: 1000, GID: 1000, PID: 4711, Agent: true, AgentBy: "marker CLAUDECODE", Via: "sandbox"},
		Repo:   "shop:try", Operation: "ContainerExec", Target: hash, Verdict: audit.Allowed, PolicyHash: hash,
	}}
	var text bytes.Buffer
	for now, left := time.Now().UTC(), count-1; left >= 0; left-- {
		record.Sequence++
		if record.Time = now.Add(-time.Duration(left) * time.Second); left >= recent {
			record.Time = record.Time.Add(-2 * time.Hour)
		}
		if err := json.NewEncoder(&text).Encode(record); err != nil {
			return err
		}
		if text.Len() >= segment {
			full := fmt.Sprintf("%s.%015d", path, record.Sequence)
			if err := os.WriteFile(full, text.Bytes(), 0o600); err != nil {
				return err
			}
			if err := os.Chtimes(full, record.Time, record.Time); err != nil {
				return err
			}
			text.Reset()
		}
	}
	return os.WriteFile(path, text.Bytes(), 0o600)
}
