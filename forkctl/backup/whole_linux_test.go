package backup

import (
	"os"
	"path/filepath"
	"testing"
)

func TestASnapshotThatLacksFilesIsRefused(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "only"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for files, refused := range map[int]bool{1: false, 2: true} {
		if err := checkWhole(t.Context(), dir, Manifest{Files: files}); (err != nil) != refused {
			t.Errorf("with %d counted: %v", files, err)
		}
	}
}
