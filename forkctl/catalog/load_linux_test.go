package catalog

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"

	"bulkhead/isolate"
)

// site is a catalog with its pool.
type site struct {
	testing.TB
	file, copies string
	pool         map[string]Holding
}

func newSite(t testing.TB) site {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	dir := t.TempDir()
	return site{t, filepath.Join(dir, "catalog.db"), filepath.Join(dir, "records"), map[string]Holding{}}
}

// open loads the catalog, stores changes in it and in the pool, and returns what it had loaded.
func (s site) open(changes ...Repo) []Repo {
	s.Helper()
	c, err := Open(s.file)
	require.NoError(s, err)
	defer c.Close()
	repos, err := c.Load(s.copies, s.pool)
	require.NoError(s, err)
	for _, repo := range changes {
		require.NoError(s, c.Put(repo))
		s.pool[repo.GUID] = Holding{Whole: true, Checkpoints: repo.Checkpoints}
	}
	return repos
}

func (s site) read(path string) []byte {
	content, err := os.ReadFile(path)
	require.NoError(s, err)
	return content
}

func sample(n int) Repo {
	made := time.Date(2020, 1, 1, 0, 0, n, 0, time.UTC)
	return Repo{
		GUID: fmt.Sprintf("guid-%03d", n), Name: fmt.Sprint("shop", n), Kind: Fork, NetworkID: n, LineageID: 1, Created: made,
		Checkpoints: []Checkpoint{{ID: "first", Time: made, Cause: Asked}},
	}
}

func TestAnyDamageIsMended(t *testing.T) {
	s := newSite(t)
	var want []Repo
	for n := 1; n <= 25; n++ { // Enough for a branch page.
		want = append(want, sample(n))
	}
	s.open(want...)
	random := rand.NewChaCha8([32]byte{})
	page := os.Getpagesize()
	damages := map[string]func([]byte, int) []byte{
		"cut off":   func(b []byte, at int) []byte { return b[:at] },
		"garbage":   func(b []byte, at int) []byte { _, _ = random.Read(b[at : at+page]); return b },
		"half":      func(b []byte, at int) []byte { _, _ = random.Read(b[at+16 : at+page]); return b },
		"zeroes":    func(b []byte, at int) []byte { clear(b[at : at+page]); return b },
		"one digit": func(b []byte, _ int) []byte { return bytes.ReplaceAll(b, []byte("shop1"), []byte("shop2")) },
	}
	for name, damage := range damages {
		for at := 0; at < 10*page; at += page {
			s.open(want[0]) // So that bbolt has an earlier state to fall back on.
			content := s.read(s.file)
			require.NoError(t, os.WriteFile(s.file, damage(content, min(at, len(content)-page)), 0o600))
			if got := s.open(); !reflect.DeepEqual(got, want) {
				t.Fatalf("%s at %d: got %+v", name, at, got)
			}
		}
	}
}

func TestADamagedFileIsKept(t *testing.T) {
	s := newSite(t)
	s.open(sample(1))
	require.NoError(t, os.WriteFile(s.file, []byte("no catalog"), 0o600))
	s.open()
	s.open()
	if kept, _ := filepath.Glob(s.file + ".*"); len(kept) != 1 || string(s.read(kept[0])) != "no catalog" {
		t.Errorf("kept %q", kept)
	}
}

func TestAFileThatEndedItsReaderIsNotReadAgain(t *testing.T) {
	s := newSite(t)
	s.open(sample(1))
	require.NoError(t, os.Link(s.file, s.file+".reading"))
	got := s.open()
	if kept, _ := filepath.Glob(s.file + ".*"); len(got) != 1 || len(kept) != 1 || !strings.Contains(kept[0], ".damaged-") {
		t.Errorf("got %v, and kept %q", got, kept)
	}
}

// Each of these states makes a daemon remove something, and the repo has since moved on from it.
func TestARecordThatMayBeStaleRemovesNothing(t *testing.T) {
	for name, then := range map[string]func(*Repo){
		"creating":          func(r *Repo) { r.Intent = Creating },
		"resetting":         func(r *Repo) { r.Intent, r.ResetTo = Resetting, "first" },
		"long in the trash": func(r *Repo) { r.Trashed = time.Now().UTC().Add(-2 * TrashPeriod) },
		"fewer checkpoints": func(r *Repo) { r.Checkpoints = nil },
	} {
		removes := func(r Repo) bool {
			return r.Intent.EndsInRemoval() || r.Intent == Resetting || len(r.Checkpoints) == 0 || !r.Trashed.IsZero() && time.Since(r.Trashed) > TrashPeriod
		}
		for _, fault := range []string{"none", "old catalog", "old catalog, no copy", "no catalog, old copy"} {
			s, now := newSite(t), sample(1)
			now.Kind = Grand
			past, copyFile := now, copies(s.copies).path(now.GUID)
			then(&past)
			s.open(past)
			oldCatalog, oldCopy := s.read(s.file), s.read(copyFile)
			if fault != "none" {
				s.open(now)
			}
			switch fault {
			case "old catalog":
				require.NoError(t, os.WriteFile(s.file, oldCatalog, 0o600))
			case "old catalog, no copy":
				require.NoError(t, errors.Join(os.WriteFile(s.file, oldCatalog, 0o600), os.Remove(copyFile)))
			case "no catalog, old copy":
				require.NoError(t, errors.Join(os.Remove(s.file), os.WriteFile(copyFile, oldCopy, 0o600)))
			}
			for range 2 { // The second start trusts what the first has stored.
				if got := s.open(); len(got) != 1 || removes(got[0]) != (fault == "none") || !got[0].Kind.IsGrand() {
					t.Errorf("%s, %s: got %+v", name, fault, got)
				}
			}
		}
	}
}

func TestImagesWithoutARecordAreAGrand(t *testing.T) {
	s := newSite(t)
	s.open(sample(1))
	s.pool["stopped"] = Holding{Whole: true, Checkpoints: []Checkpoint{{ID: "kept"}}}
	s.pool["running"] = Holding{Whole: true, NetworkID: 2}
	got := s.open()
	if len(got) != 3 {
		t.Fatalf("got %+v", got)
	}
	running, stopped := got[0], got[1]
	if running.NetworkID != 2 || stopped.NetworkID != 3 || stopped.Kind != Grand || !stopped.Desired.IsDown() || len(stopped.Checkpoints) != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestAnOldCatalogBringsNoRepoBack(t *testing.T) {
	s, gone, successor := newSite(t), sample(1), sample(2)
	successor.Name, successor.NetworkID = gone.Name, gone.NetworkID
	s.open(gone)
	old := s.read(s.file)
	delete(s.pool, gone.GUID)
	require.NoError(t, os.Remove(copies(s.copies).path(gone.GUID)))
	s.open(successor)
	require.NoError(t, os.WriteFile(s.file, old, 0o600))
	if got := s.open(); !reflect.DeepEqual(got, []Repo{successor}) {
		t.Errorf("got %+v", got)
	}
}

func TestTheWrongPoolCostsNoRecord(t *testing.T) {
	s := newSite(t)
	s.open(sample(1))
	c, err := Open(s.file)
	require.NoError(t, err)
	if _, err := c.Load(filepath.Join(t.TempDir(), "records"), nil); err == nil {
		t.Error("a new pool was taken for the old one")
	}
	require.NoError(t, c.Close())
	if got := s.open(); !reflect.DeepEqual(got, []Repo{sample(1)}) {
		t.Errorf("got %+v", got)
	}
}

func TestACopyThatFailedIsMadeLater(t *testing.T) {
	s := newSite(t)
	c, err := Open(s.file)
	require.NoError(t, err)
	_, err = c.Load(s.copies, nil)
	require.NoError(t, errors.Join(err, os.WriteFile(s.copies, nil, 0o600), c.Put(sample(1)), os.Remove(s.copies)))
	c.Mend(sample(1).GUID)
	require.NoError(t, errors.Join(c.Close(), os.Remove(s.file)))
	s.pool[sample(1).GUID] = Holding{Whole: true, Checkpoints: sample(1).Checkpoints}
	if got := s.open(); !reflect.DeepEqual(got, []Repo{sample(1)}) {
		t.Errorf("got %+v", got)
	}
}

func TestACopyThatIsBehindBringsNoRightBack(t *testing.T) {
	for name, test := range map[string]struct {
		change   func(*Repo)
		wantName string
	}{
		"resized": {func(r *Repo) { r.Size++ }, "shop1"},
		"revoked": {func(r *Repo) { r.Grants = nil }, "recovered-guid-001"},
		"deleted": {func(r *Repo) { r.Trashed = time.Now() }, "recovered-guid-001"},
	} {
		s, repo := newSite(t), sample(1)
		repo.Grants = []isolate.Grant{{Path: "/srv"}}
		s.open(repo)
		c, err := Open(s.file)
		require.NoError(t, err)
		_, err = c.Load(s.copies, s.pool)
		require.NoError(t, err)
		test.change(&repo)
		repo.Project = strings.Repeat("x", 1<<20)
		// With a limit on the size of files, only the copy's write fails, as in a full pool.
		var limit unix.Rlimit
		require.NoError(t, unix.Getrlimit(unix.RLIMIT_FSIZE, &limit))
		require.NoError(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 1 << 20, Max: limit.Max}))
		c.copy(entry{c.revisions[repo.GUID] + 1, repo})
		require.NoError(t, errors.Join(unix.Setrlimit(unix.RLIMIT_FSIZE, &limit), c.Close(), os.Remove(s.file)))
		if got := s.open(); len(got) != 1 || got[0].Name != test.wantName || got[0].Size != 0 {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestANewerCatalogIsRefusedUntouched(t *testing.T) {
	s := newSite(t)
	s.open(sample(1))
	db, err := bbolt.Open(s.file, 0o600, nil)
	require.NoError(t, err)
	require.NoError(t, errors.Join(db.Update(func(tx *bbolt.Tx) error { return tx.Bucket(metaBucket).Put(versionKey, []byte("2")) }), db.Close()))
	before := s.read(s.file)
	_, err = Open(s.file)
	if others, _ := filepath.Glob(s.file + ".*"); !errors.Is(err, ErrNewer) || !bytes.Equal(before, s.read(s.file)) || len(others) > 0 {
		t.Errorf("got %v, and %q", err, others)
	}
}

// No change to what is stored gives another record.
func FuzzDecode(f *testing.F) {
	seed, err := entry{1, sample(1)}.encode()
	require.NoError(f, err)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, stored []byte) {
		e, err := decode("guid-001", stored)
		if err == nil && !reflect.DeepEqual(e, entry{1, sample(1)}) {
			t.Errorf("%q passes its checksum as %+v", stored, e)
		}
	})
}
