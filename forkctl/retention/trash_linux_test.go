package retention

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTrashedForkToPurge(t *testing.T) {
	const none, gibibyte = -1, 1 << 30
	for name, c := range map[string]struct {
		trash       []int64
		held, quota int64
		want        int
	}{
		"the largest goes":               {[]int64{10, 800, 90}, 1000, 1000, 1},
		"several small ones add up":      {[]int64{100, 120, 100}, 800, 1000, 1},
		"there is room":                  {[]int64{700}, 700, 1000, none},
		"a fork at work has filled it":   {[]int64{10, 90}, 1000, 1000, none},
		"the trash is empty":             {nil, 1000, 1000, none},
		"the pool has no quotas":         {[]int64{700}, 0, 0, none},
		"a gibibyte is enough":           {[]int64{90 * gibibyte}, 99 * gibibyte, 100 * gibibyte, none},
		"the quota has shrunk past them": {[]int64{600}, 1500, 1000, 0},
	} {
		index, found := TrashedForkToPurge(c.trash, c.held, c.quota)
		if !found {
			index = none
		}
		require.Equal(t, c.want, index, name)
	}
}
