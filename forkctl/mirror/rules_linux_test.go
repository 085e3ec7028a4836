package mirror

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bulkhead/forkctl/mirror/anonymize"
	"bulkhead/forkctl/mirror/shell"
)

func TestNoDataInTheFolderIsCopiedWithoutARule(t *testing.T) {
	dir := t.TempDir()
	script := `cd "$1" && mkdir -p releases/5/uploads && touch releases/5/uploads/passport app.db app.db-wal && ln -s releases/5 current`
	require.NoError(t, shell.Local{}.Run(t.Context(), shell.Command{Script: script, Args: []string{dir}}))
	apply := func(text string) (copied []string, _ error) {
		rules, err := anonymize.Parse([]byte(text))
		require.NoError(t, err)
		describe := func(context.Context, string) (Folder, error) {
			return Folder{Writable: []string{"current/uploads"}}, nil
		}
		s, err := Job{
			Spec: Spec{URLs: map[string]string{"db": "postgres://reader@localhost/shop"}}, Source: Source{Folder: dir, Describe: describe},
			Progress: func(string) {}, Warn: func(message string) { t.Error(message) },
		}.survey(t.Context())
		require.NoError(t, err)
		err = (&copier{stack: s, rules: rules}).applyRules(t.Context())
		for _, e := range s.trees[0].Entries {
			copied = append(copied, e.Path)
		}
		return copied, err
	}

	_, err := apply("volumes: {./app.db: skip, ./current/uploads: skip}")
	assert.ErrorContains(t, err, "no rule: the volume ./app.db-wal;")
	assert.ErrorContains(t, err, "./current/uploads leads through a symlink")

	copied, err := apply("volumes: {./app.db: skip, ./app.db-wal: skip, ./current/uploads: keep, ./releases/5/uploads: skip}")
	require.NoError(t, err)
	assert.Equal(t, []string{".", "current", "releases", "releases/5", "releases/5/uploads"}, copied)
}
