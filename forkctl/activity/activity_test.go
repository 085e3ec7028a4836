package activity

import (
	"net"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestUseLastsUntilItsSessionAndConnectionEnd(t *testing.T) {
	var tracker Tracker
	require.Greater(t, tracker.Idle(), 24*time.Hour)
	end := tracker.Begin()
	require.True(t, tracker.IsBusy())
	end()
	end()
	require.False(t, tracker.IsBusy())
	require.Less(t, tracker.Idle(), time.Hour)

	listener, err := net.Listen("unix", filepath.Join(t.TempDir(), "s"))
	require.NoError(t, err)
	defer listener.Close()
	conn, err := tracker.Watch(net.Dial("unix", listener.Addr().String()))
	require.NoError(t, err)
	require.True(t, tracker.IsBusy())
	require.NoError(t, conn.Close())
	require.False(t, tracker.IsBusy())
}
