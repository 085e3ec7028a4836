package freeze

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestScopes(t *testing.T) {
	path := filepath.Join(t.TempDir(), "freeze.json")
	s, cut := Open(path), map[string]bool{}
	for _, name := range []string{"", "shop", "shop:try", "shop2"} {
		s.Watch(name, func() { cut[name] = true })
	}
	s.Watch("shop:done", func() { cut["shop:done"] = true })()
	s.Add("shop", []string{"a"})
	require.Equal(t, map[string]bool{"shop": true, "shop:try": true}, cut)
	s.Add("blog:try", []string{"b"})
	require.NoError(t, s.Save())

	s = Open(path)
	require.True(t, s.Suspends("a") && s.Covers("shop:new"))
	require.False(t, s.Suspends("new") || s.Covers("blog"))
	require.ErrorContains(t, s.Remove("shop:try"), "wider freeze")
	require.ErrorContains(t, s.Remove("shop2"), "not frozen")
	require.NoError(t, s.Remove("blog"))
	require.Equal(t, []string{"shop"}, Open(path).Scopes())
}

func TestAnUnreadableFileFreezesEverything(t *testing.T) {
	for _, content := range []string{"", `{"version":1,"sco`, `{"version":2}`} {
		path := filepath.Join(t.TempDir(), "freeze.json")
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		s := Open(path)
		s.Add("shop", nil)
		require.NoError(t, s.Save())
		require.True(t, Open(path).Suspends("any") && Open(path).Covers("blog"))
		require.NoError(t, s.Remove(All))
		require.False(t, s.Suspends("any") || Open(path).Suspends("any"))
	}
}
