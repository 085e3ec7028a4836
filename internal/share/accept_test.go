package share

import (
	"net"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestConnectionsOutlastALackOfDescriptors(t *testing.T) {
	outcomes, calls := []error{nil, syscall.EMFILE, nil, &net.OpError{Err: net.ErrClosed}}, 0
	accepted := slices.Collect(Connections(func() (int, error) {
		calls++
		return calls, outcomes[calls-1]
	}))
	assert.Equal(t, []int{1, 3}, accepted)
}
