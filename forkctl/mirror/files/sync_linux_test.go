package files

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bulkhead/forkctl/mirror/shell"
)

func TestSyncFetchesOnlyWhatHasChanged(t *testing.T) {
	source, copied := t.TempDir(), t.TempDir()
	run := func(script string) {
		t.Helper()
		require.NoError(t, shell.Local{}.Run(t.Context(), shell.Command{Script: `set -e; cd "$1"; ` + script, Args: []string{source, copied}}))
	}
	dst, err := os.OpenRoot(copied)
	require.NoError(t, err)
	defer dst.Close()
	var manifest Manifest
	sync := func(afterListing string, secondsLater int64) (fetched int) {
		t.Helper()
		tree, err := List(t.Context(), shell.Local{}, source)
		require.NoError(t, err)
		tree.listed += secondsLater
		run(afterListing)
		manifest, err = tree.Sync(t.Context(), dst, manifest, "", func(int64) { fetched++ })
		require.NoError(t, err)
		run(`diff -r --no-dereference . "$2" >&2`)
		return fetched
	}

	run(`mkdir -p a/b kind; echo 1 >a/b/deep; echo 2 >"$(printf 'new\nline \377')"; echo 3 >./-T; ln -s /etc/passwd link; echo 4 >gone; echo 5 >same`)
	assert.Equal(t, 5, sync("rm gone", -10))
	assert.Equal(t, 5, sync(":", 10), "files that had just been written are not trusted")
	assert.Equal(t, 0, sync(":", 10))

	run(`echo longer >a/b/deep; rmdir kind; echo 6 >kind; rm link; mkdir link; echo 7 >link/passwd; rm ./-T; echo 0 >"$2/same"`)
	assert.Equal(t, 4, sync(":", 10))
}
