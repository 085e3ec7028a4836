package audit

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"bulkhead/internal/api"
)

// writeTimes makes a log file with a record for each time, and now and then a fragment.
func writeTimes(t *testing.T, times []time.Time) (path string) {
	t.Helper()
	var text bytes.Buffer
	for i, moment := range times {
		require.NoError(t, json.NewEncoder(&text).Encode(Record{Version: version, Sequence: uint64(i + 1), Time: moment, Event: byRoot(i)}))
		if i%97 == 0 {
			text.WriteString("{\"version\":1,\"se\n")
		}
	}
	path = filepath.Join(t.TempDir(), "log")
	require.NoError(t, os.WriteFile(path, text.Bytes(), 0o600))
	return path
}

func TestASearchSkipsOnlyWhatIsOlder(t *testing.T) {
	const count = 1000
	times := make([]time.Time, count)
	for i := range times {
		times[i] = time.Unix(int64(1e9+i/2), 0)
	}
	path := writeTimes(t, times)
	for skipped := 0; skipped < count; skipped += 26 {
		require.Len(t, readAll(t, NewReader(path, Filter{Since: times[skipped]})), count-skipped)
		require.Len(t, readAll(t, NewReader(path, Filter{After: uint64(skipped)})), count-skipped)
	}
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Greater(t, Filter{After: count}.seek(bytes.NewReader(text), int64(len(text))), int64(len(text)-2*seekWindow))
}

func TestAClockThatStepsBackHidesNothing(t *testing.T) {
	future := time.Now().Add(time.Hour)
	path := writeTimes(t, []time.Time{future})
	require.NoError(t, os.Chtimes(path, future, future))
	log := openIn(t, path, standardLimits)
	for n := range 200 {
		require.NoError(t, log.Append(byRoot(n)))
	}
	require.NoError(t, log.Close())
	require.Len(t, readAll(t, NewReader(path, Filter{Since: future.Add(-time.Minute)})), 1)
}

func TestAFeedIsToldOfAGap(t *testing.T) {
	path, old := filled(t)
	resume := func(after uint64) error {
		return Show(t.Context(), path, api.AuditParams{After: int(after)}, io.Discard)
	}
	require.NoError(t, resume(1))
	require.NoError(t, resume(50))
	require.ErrorContains(t, resume(51), "ends before record 51")
	require.NoError(t, os.Remove(old[0].path))
	require.ErrorContains(t, resume(1), "records 2 to ")
	require.NoError(t, resume(old[0].last))
}
