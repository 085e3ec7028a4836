package audit

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"bulkhead/policy"
	"bulkhead/proxy"
)

var small = limits{segment: 4 << 10, total: 1 << 20, keep: time.Hour, share: 64 << 10, refill: 1000 * time.Hour}

func openIn(t *testing.T, path string, limits limits) *Log {
	t.Helper()
	log, err := open(path, limits)
	require.NoError(t, err)
	return log
}

func byRoot(n int) Event {
	return Event{Caller: Caller{Via: ViaControl}, Repo: "shop", Operation: "repo.up", Target: "t" + strconv.Itoa(n), Verdict: Allowed}
}

func inFork(name string, verdict Verdict) Event {
	return Event{Caller: Caller{Agent: true, Via: "sandbox"}, Repo: name, Operation: "VolumeCreate", Verdict: verdict}
}

// filled returns a closed log of 50 records in several files.
func filled(t *testing.T) (path string, old []segment) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "audit log")
	for n := 1; n <= 50; n += 25 {
		log := openIn(t, path, small)
		for i := range 25 {
			require.NoError(t, log.Append(byRoot(n+i)))
		}
		require.NoError(t, log.Close())
	}
	old, err := segments(path)
	if err != nil || len(old) < 2 {
		t.Fatalf("%d rotations, %v", len(old), err)
	}
	return path, old
}

func readAll(t *testing.T, reader *Reader) (records []Record) {
	t.Helper()
	require.NoError(t, reader.Read(t.Context(), func(r Record) error {
		records = append(records, r)
		return nil
	}))
	return records
}

func problems(t *testing.T, path string, kept ...Head) string {
	t.Helper()
	report, err := Verify(t.Context(), path, kept...)
	require.NoError(t, err)
	return strings.Join(report.Problems, "; ")
}

func rewrite(t *testing.T, path string, edit func([][]byte) [][]byte) {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, bytes.Join(edit(slices.Collect(bytes.Lines(text))), nil), 0o600))
}

func TestVerifyFindsTamperingEvenAfterARestart(t *testing.T) {
	type lines = [][]byte
	forge := func(l lines, i int) lines {
		l[i] = bytes.Replace(l[i], []byte("shop"), []byte("blog"), 1)
		return l
	}
	for name, c := range map[string]struct {
		newest bool
		edit   func(lines) lines
		want   string
	}{
		"edited":       {false, func(l lines) lines { return forge(l, 2) }, "record 3 was edited"},
		"last edited":  {true, func(l lines) lines { return forge(l, len(l)-1) }, "record 50 was edited"},
		"removed":      {false, func(l lines) lines { return slices.Delete(l, 2, 3) }, "record 3 was removed"},
		"start cut":    {false, func(l lines) lines { return l[2:] }, "records 1 to 2 were removed from the start"},
		"repeated":     {false, func(l lines) lines { return slices.Insert(l, 2, l[1]) }, "record 2 comes after record 2"},
		"end cut":      {true, func(l lines) lines { return l[:len(l)-1] }, "record 50 was"},
		"cut mid-line": {true, func(l lines) lines { return append(l[:len(l)-1], l[len(l)-1][:40]) }, "record 50 was"},
		"emptied":      {true, func(lines) lines { return nil }, " to 50 were"},
	} {
		t.Run(name, func(t *testing.T) {
			path, old := filled(t)
			if got := problems(t, path); got != "" {
				t.Fatalf("before the edit: %s", got)
			}
			rewrite(t, map[bool]string{true: path, false: old[0].path}[c.newest], c.edit)
			before := problems(t, path)
			log := openIn(t, path, small)
			require.NoError(t, errors.Join(log.Append(byRoot(51)), log.Close()))
			if after := problems(t, path); !strings.Contains(before, c.want) || !strings.Contains(after, c.want) {
				t.Errorf("got %q and then %q, want %q", before, after, c.want)
			}
		})
	}
}

func TestALogMadeAnewShowsOnlyAgainstAKeptHead(t *testing.T) {
	first, _ := filled(t)
	kept, err := readHead(first)
	require.NoError(t, err)
	second, _ := filled(t)
	if own, other := problems(t, first, kept), problems(t, second, kept); own != "" || !strings.Contains(other, "does not match") {
		t.Errorf("got %q and %q", own, other)
	}
	require.NoError(t, os.Remove(headPath(second)))
	require.NoError(t, openIn(t, second, small).Close())
	if got := problems(t, second); !strings.Contains(got, "head was missing") {
		t.Errorf("got %q", got)
	}
}

func TestACrashMidLineAndExpiryAreNoProblem(t *testing.T) {
	path, old := filled(t)
	rewrite(t, path, func(l [][]byte) [][]byte { return append(l, []byte(`{"version":1,"se`)) })
	require.NoError(t, os.Chtimes(old[0].path, time.Time{}, time.Now().Add(-2*small.keep)))
	require.NoError(t, openIn(t, path, small).Close())
	report, err := Verify(t.Context(), path)
	if err != nil || report.Problems != nil || report.Fragments != 1 || report.Records != 51-int(old[0].last) {
		t.Errorf("got %+v, %v", report, err)
	}
	require.NoError(t, os.Remove(old[1].path))
	if got := problems(t, path); !strings.Contains(got, "removed from the start") {
		t.Errorf("got %q", got)
	}
}

func TestAReaderKeepsUpAcrossRotations(t *testing.T) {
	log := openIn(t, filepath.Join(t.TempDir(), "log"), small)
	defer log.Close()
	var writers sync.WaitGroup
	defer writers.Wait()
	for range 4 {
		writers.Go(func() {
			for i := range 50 {
				if err := log.Append(byRoot(i)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	reader, seen := log.Reader(Filter{}), uint64(0)
	for deadline := time.Now().Add(time.Minute); seen < 200; {
		for _, record := range readAll(t, reader) {
			if seen++; record.Sequence != seen {
				t.Fatalf("got record %d, want %d", record.Sequence, seen)
			}
		}
		if time.Now().After(deadline) {
			t.Fatalf("saw %d records", seen)
		}
	}
}

func TestAFloodTakesOnlyItsOwnShare(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	roomy := small
	roomy.segment = 64 << 10
	log := openIn(t, path, roomy)
	require.NoError(t, log.Append(byRoot(1)))
	const attempts = 2000
	accepted := 0
	for range attempts {
		require.NoError(t, log.Append(inFork("shop:loud", Denied)))
		if err := log.Append(inFork("shop:loud", Allowed)); err == nil {
			accepted++
		} else if !errors.Is(err, ErrFlood) {
			t.Fatal(err)
		}
	}
	require.NoError(t, errors.Join(log.Append(inFork("shop:quiet", Allowed)), log.Append(inFork("shop:quiet", Denied)), log.Close()))

	counts := map[string]int{}
	for _, r := range readAll(t, NewReader(path, Filter{})) {
		counts[r.Repo+" "+string(r.Verdict)] += max(r.Count, 1)
	}
	want := map[string]int{"shop allowed": 1, "shop:loud allowed": accepted, "shop:loud denied": attempts, "shop:quiet allowed": 1, "shop:quiet denied": 1}
	if fmt.Sprint(counts) != fmt.Sprint(want) || accepted == 0 || accepted > attempts/4 || problems(t, path) != "" {
		t.Errorf("got %v, want %v", counts, want)
	}
}

func TestAFullLogStillRecordsProduction(t *testing.T) {
	tight := small
	tight.total = 8 << 10
	log := openIn(t, filepath.Join(t.TempDir(), "log"), tight)
	defer log.Close()
	var err error
	for i := 0; err == nil && i < 100; i++ {
		err = log.Append(inFork("shop:"+strconv.Itoa(i), Allowed))
	}
	if !errors.Is(err, ErrFull) {
		t.Fatalf("got %v", err)
	}
	require.NoError(t, log.Record(proxy.Record{Repo: proxy.Repo{Name: "shop", Kind: "grand"}, Decision: policy.Decision{Allowed: true}}))
}

func BenchmarkRecord(b *testing.B) {
	unbounded := standardLimits
	unbounded.share = 1 << 27
	log, err := open(filepath.Join(b.TempDir(), "log"), unbounded)
	require.NoError(b, err)
	defer log.Close()
	record := proxy.Record{
		Caller: proxy.Caller{UID: 1000, Tenant: "ci", Via: "socket"}, Operation: "ContainerStart", Target: strings.Repeat("c", 64),
		Decision: policy.Decision{Allowed: true, PolicyHash: strings.Repeat("f", 64)},
	}
	for b.Loop() {
		require.NoError(b, log.Record(record))
	}
}
