package forkctl

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCellThatDiesAsItsReviverEndsIsRevived(t *testing.T) {
	var reviver rerun
	starts := 0
	var start func()
	start = func() {
		if starts++; starts == 1 {
			reviver.do(start) // The cell dies after the reviver has seen it run.
			reviver.do(start)
			require.Equal(t, 1, starts, "a second reviver ran beside the first")
		}
	}
	reviver.do(start)
	require.Equal(t, 2, starts)
	reviver.do(start)
	require.Equal(t, 3, starts)
}
