package caller

import (
	"net"
	"net/netip"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestASocketIsKnownOnlyWhileItIsOpen(t *testing.T) {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	server := listener.Addr().(*net.TCPAddr).AddrPort()
	for _, protocol := range []string{"tcp", "udp"} {
		conn, err := net.Dial(protocol, server.String())
		require.NoError(t, err)
		client := netip.MustParseAddrPort(conn.LocalAddr().String())

		socket, err := SocketAt(protocol, client, server)
		require.NoError(t, err)
		identity, err := socket.Identify(Signs{})
		require.NoError(t, err)
		require.EqualValues(t, os.Getpid(), identity.PID)

		require.NoError(t, conn.Close())
		_, err = SocketAt(protocol, client, server)
		require.ErrorIs(t, err, ErrGone, "what lingers of it must not pass for root's")
	}
	_, err = SocketAt("tcp", server, server)
	require.ErrorIs(t, err, ErrGone, "a listener is no client")
}
