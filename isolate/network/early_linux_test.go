package network_test

import (
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"bulkhead/internal/share"
	"bulkhead/isolate/network"
	"bulkhead/isolate/thread"
)

func TestUplinkRelaysAConnectionThatComesBeforeItsRules(t *testing.T) {
	port := network.Port{Container: "web", Protocol: "tcp", Published: netip.MustParseAddrPort("0.0.0.0:8080")}
	namespace, link := echoingCell(t), network.Link{Subnet: netip.MustParsePrefix("198.19.0.0/16"), Slot: 2}
	var server net.Listener
	require.NoError(t, thread.InNetwork(namespace, func() (err error) {
		server, err = net.Listen("tcp4", port.Published.String())
		return err
	}))
	defer server.Close()
	go func() { // It tells each client where the cell sees it coming from.
		for conn, err := server.Accept(); err == nil; conn, err = server.Accept() {
			_, _ = io.WriteString(conn, conn.RemoteAddr().(*net.TCPAddr).IP.String())
			conn.Close()
		}
	}()
	seenAs := func() string {
		conn, err := net.Dial("tcp4", "127.0.0.1:8080")
		require.NoError(t, err)
		defer conn.Close()
		require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		answer, err := io.ReadAll(conn)
		require.NoError(t, err)
		return string(answer)
	}
	require.NoError(t, link.Connect(namespace))
	defer func() { require.NoError(t, link.Disconnect()) }()
	uplink := network.NewUplink(link, namespace, share.Share{})
	defer uplink.Close()

	// Without nft, Publish gets no further than the moment between opening the port and loading its rules.
	path := os.Getenv("PATH")
	t.Setenv("PATH", filepath.Join(t.TempDir(), "empty"))
	_, err := uplink.Publish([]network.Port{port})
	t.Setenv("PATH", path)
	if err == nil {
		t.Fatal("the rules were loaded without nft")
	}
	if from := seenAs(); from != "127.0.0.1" {
		t.Errorf("before the rules, the client came from %q and not through the relay", from)
	}

	_, err = uplink.Publish([]network.Port{port})
	require.NoError(t, err)
	if from := seenAs(); from != "198.19.0.33" {
		t.Errorf("after the rules, the client came from %q and not over the link", from)
	}
}
