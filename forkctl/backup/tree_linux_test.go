package backup

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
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
		if _, _, err := prepare(t.Context(), dir, time.Now().Add(since)); err != nil {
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

func TestASnapshotThatLacksFilesIsRefused(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "only"), nil, 0o600))
	for files, refused := range map[int]bool{1: false, 2: true} {
		if _, err := accept(t.Context(), dir, Manifest{Files: files}); (err != nil) != refused {
			t.Errorf("with %d counted: %v", files, err)
		}
	}
}

func TestDeepFoldersAreFoldedAndPutBack(t *testing.T) {
	dir := t.TempDir()
	root, err := os.OpenRoot(dir)
	require.NoError(t, err)
	defer root.Close()
	deep := "repo" + strings.Repeat("/"+strings.Repeat("\xff", 250), 40)
	require.NoError(t, root.MkdirAll(deep, 0o700))
	require.NoError(t, root.WriteFile(deep+"/file", []byte("deep"), 0o600))

	files, folds, err := prepare(t.Context(), dir, time.Now())
	if err != nil || files != 1 || len(folds) < 2 {
		t.Fatalf("%d files, %d folds, %v", files, len(folds), err)
	}
	_, err = accept(t.Context(), dir, Manifest{Files: files, Folds: folds})
	require.NoError(t, err)
	content, err := root.ReadFile(deep + "/file")
	if top, _ := os.ReadDir(dir); err != nil || string(content) != "deep" || len(top) != 1 {
		t.Errorf("got %q and %v: %.200v", content, top, err)
	}
}

func TestAFoldCannotLeaveTheImage(t *testing.T) {
	for to, refused := range map[string]bool{"repo/back": false, "../out": true, "repo/link/out": true} {
		dir := filepath.Join(t.TempDir(), "image")
		require.NoError(t, errors.Join(os.MkdirAll(dir+"/repo", 0o700), os.Mkdir(dir+"/deep.0", 0o700), os.Symlink("../..", dir+"/repo/link")))
		if _, err := accept(t.Context(), dir, Manifest{Folds: [][]byte{[]byte(to)}}); (err != nil) != refused {
			t.Errorf("to %s: %v", to, err)
		}
	}
}
