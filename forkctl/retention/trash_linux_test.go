package retention

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestForksAreShort(t *testing.T) {
	const gibibyte = 1 << 30
	require.False(t, ForksAreShort(750, 1000))
	require.True(t, ForksAreShort(751, 1000))
	require.True(t, ForksAreShort(1500, 1000))
	require.False(t, ForksAreShort(99*gibibyte, 100*gibibyte))
	require.True(t, ForksAreShort(99*gibibyte+1, 100*gibibyte))
	require.False(t, ForksAreShort(700, 0))
}

func TestTrashedForkToPurge(t *testing.T) {
	const none, quota = -1, 1000
	for name, c := range map[string]struct {
		trash []int64
		want  int
	}{
		"the largest goes":             {[]int64{10, 800, 90}, 1},
		"several small ones add up":    {[]int64{100, 120, 100}, 1},
		"a fork at work has filled it": {[]int64{10, 90}, none},
		"the trash is empty":           {nil, none},
	} {
		index, found := TrashedForkToPurge(c.trash, quota)
		if !found {
			index = none
		}
		require.Equal(t, c.want, index, name)
	}
}
