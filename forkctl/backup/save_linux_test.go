package backup

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestOnlyUnsettledFilesLookChanged(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "table")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	mark := func(since time.Duration) (stat unix.Stat_t) {
		time.Sleep(20 * time.Millisecond) // Longer than a tick of the clock that stamps files.
		if err := markUnsettled(t.Context(), dir, time.Now().Add(since)); err != nil {
			t.Fatal(err)
		}
		if err := unix.Lstat(file, &stat); err != nil {
			t.Fatal(err)
		}
		return stat
	}
	before, settled, unsettled := mark(time.Hour), mark(time.Hour), mark(-time.Hour)
	if settled.Ctim != before.Ctim {
		t.Error("a settled file would be read again")
	}
	if unsettled.Ctim == before.Ctim || unsettled.Mtim != before.Mtim {
		t.Errorf("want a new ctime and the old mtime; got %+v after %+v", unsettled, before)
	}
}

func TestRedact(t *testing.T) {
	for location, want := range map[string]string{
		"rest:https://me:p@ss/word@host:8000/shop": "rest:https://me:***@host:8000/shop",
		"sftp://me@host:2222//srv":                 "sftp://me@host:2222//srv",
		"s3:http://host:9000/shop":                 "s3:http://host:9000/shop",
	} {
		if got := Redact(location); got != want {
			t.Errorf("Redact(%q) = %q, want %q", location, got, want)
		}
	}
}
