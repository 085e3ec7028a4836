package share

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func exhaust(s Share) (releases []func()) {
	for release, ok := s.Take(1); ok; release, ok = s.Take(1) {
		releases = append(releases, release)
	}
	return releases
}

func TestEachTakesHalfOfWhatIsLeft(t *testing.T) {
	whole := New(64)
	a, b := whole.For("a"), whole.For("b")
	var all []func()
	for _, step := range []struct {
		share Share
		want  int
	}{
		{a.For("docker"), 16}, {a.For("ports"), 8}, {b.For("docker"), 10}, {a.For("docker"), 0}, {whole.For("c"), 15}, {whole, 15}, {whole.For("d"), 0},
	} {
		taken := exhaust(step.share)
		require.Len(t, taken, step.want, "%q", step.share.path)
		all = append(all, taken...)
	}
	for _, release := range all {
		release()
		release()
	}
	require.Empty(t, whole.pool.used)
	require.Len(t, exhaust(a), 32)
}
