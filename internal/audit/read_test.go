package audit

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The search for a clue, which spares most lines their parsing, must never change what a filter picks.
func FuzzAFilterPicksWhatWasWritten(f *testing.F) {
	for _, repo := range []string{"shop:try", "a<b", `"\`, "caf\u00e9\u2028", "\x1b\xff"} {
		f.Add(repo, []byte(`{"version":1,"seq":`))
	}
	f.Fuzz(func(t *testing.T, repo string, fragment []byte) {
		path := filepath.Join(t.TempDir(), "log")
		line, err := json.Marshal(Record{Version: version, Sequence: 7, Time: time.Now().UTC(), Event: inFork(repo, Denied)})
		require.NoError(t, err)
		var written Record
		require.NoError(t, json.Unmarshal(line, &written))
		require.NoError(t, os.WriteFile(path, slices.Concat(fragment, []byte("\n"), line, []byte("\n"), line[:len(line)/2]), 0o600))

		filter := Filter{Repo: written.Repo, Verdict: Denied}
		if picked := readAll(t, NewReader(path, filter)); len(picked) == 0 || !reflect.DeepEqual(picked[len(picked)-1], written) {
			t.Fatalf("%s gave %+v", line, picked)
		}
		var copied bytes.Buffer
		require.NoError(t, NewReader(path, Filter{}).Copy(t.Context(), &copied))
		for shown := range bytes.Lines(copied.Bytes()) {
			if !json.Valid(shown) {
				t.Fatalf("%q was shown", shown)
			}
		}
	})
}

func FuzzNoEditPassesVerify(f *testing.F) {
	original := filepath.Join(f.TempDir(), "log")
	log, err := Open(original)
	require.NoError(f, err)
	for n := range 3 {
		require.NoError(f, log.Append(byRoot(n)))
	}
	require.NoError(f, log.Close())
	text, err := os.ReadFile(original)
	require.NoError(f, err)
	head, err := os.ReadFile(headPath(original))
	require.NoError(f, err)
	f.Add(uint(0), uint(0), []byte{})
	f.Add(uint(11), uint(1), []byte("2"))
	f.Add(uint(len(text)-1), uint(1), []byte{})
	f.Add(uint(1), uint(0), []byte(" "))
	f.Fuzz(func(t *testing.T, at, cut uint, inserted []byte) {
		from := min(at, uint(len(text)))
		edited := slices.Concat(text[:from], inserted, text[from+min(cut, uint(len(text))-from):])
		path := filepath.Join(t.TempDir(), "log")
		require.NoError(t, os.WriteFile(path, edited, 0o600))
		require.NoError(t, os.WriteFile(headPath(path), head, 0o600))
		var records bytes.Buffer
		require.NoError(t, NewReader(path, Filter{}).Copy(t.Context(), &records))
		found := problems(t, path)
		// A record that was added at the end is what any writer does.
		if same := bytes.Equal(records.Bytes(), text); same && found != "" || !bytes.HasPrefix(records.Bytes(), text) && found == "" {
			t.Fatalf("found %q in\n%s", found, edited)
		}
	})
}
