package catalog

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"bulkhead/forkctl/ownership"
	"bulkhead/isolate"
)

func TestAnOldStateFolderRevivesNoRights(t *testing.T) {
	s, open := newSite(t), sample(1)
	open.Grants = []isolate.Grant{{Path: "/srv/media", Source: "/srv/media"}}
	open.Ownership = &ownership.Ownership{SharedWith: []ownership.Principal{"user:7"}}
	s.open(open)
	state, old := filepath.Dir(s.file), t.TempDir()
	require.NoError(t, os.CopyFS(old, os.DirFS(state)))
	putBack := func() Repo {
		require.NoError(t, os.RemoveAll(state))
		require.NoError(t, os.CopyFS(state, os.DirFS(old)))
		return s.open()[0]
	}
	require.Equal(t, open, putBack())

	closed := open
	closed.Grants, closed.Ownership, closed.ClosedFor = nil, &ownership.Ownership{}, "copy"
	s.open(closed)
	require.Equal(t, closed, putBack())
	require.Equal(t, closed, s.open()[0])
}

func TestForksOfTheFirstReleaseStayShared(t *testing.T) {
	require.Equal(t, []ownership.Principal{ownership.Members}, Repo{Kind: Fork}.Owners().SharedWith)
	require.Empty(t, Repo{Kind: Fork, Private: true}.Owners().SharedWith)
	s, made := newSite(t), sample(1)
	made.Ownership = &ownership.Ownership{}
	s.open(made)
	require.Empty(t, s.open()[0].Owners().SharedWith)
}
