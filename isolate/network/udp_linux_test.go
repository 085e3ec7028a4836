package network_test

import (
	"net"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"bulkhead/internal/share"
	"bulkhead/internal/testhost"
	"bulkhead/isolate/network"
	"bulkhead/isolate/thread"
)

func TestMain(m *testing.M) { testhost.Main(m) }

var echoPort = network.Port{Container: "echo", Protocol: "udp", Published: netip.MustParseAddrPort("0.0.0.0:5353")}

// echoingCell returns a network namespace in which echoPort answers.
func echoingCell(t *testing.T) (namespace *os.File) {
	t.Helper()
	var server *net.UDPConn
	require.NoError(t, thread.Disposable(func() (err error) {
		if err = unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return err
		}
		if namespace, err = os.Open("/proc/thread-self/ns/net"); err == nil {
			server, err = net.ListenUDP("udp4", net.UDPAddrFromAddrPort(echoPort.Published))
		}
		return err
	}))
	t.Cleanup(func() { server.Close(); namespace.Close() })
	require.NoError(t, network.Prepare(namespace, 1))
	go func() {
		datagram := make([]byte, 100)
		for {
			n, from, err := server.ReadFromUDP(datagram)
			if err != nil {
				return
			}
			_, _ = server.WriteToUDP(datagram[:n], from)
		}
	}()
	return namespace
}

func dial(t *testing.T, port uint16) net.Conn {
	t.Helper()
	conn, err := net.DialUDP("udp4", nil, &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(port)})
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func echoes(conn net.Conn) bool {
	_ = conn.SetDeadline(time.Now().Add(20 * time.Second))
	answer := make([]byte, 100)
	_, _ = conn.Write([]byte("ping"))
	n, _ := conn.Read(answer)
	return string(answer[:n]) == "ping"
}

func TestRelayCarriesUDP(t *testing.T) {
	relay := network.NewRelay(echoingCell(t), share.Share{}, nil, network.Anyone)
	mappings, err := relay.Publish([]network.Port{echoPort})
	require.NoError(t, err)
	first, second := dial(t, mappings[0].Host.Port()), dial(t, mappings[0].Host.Port())
	if !echoes(first) || !echoes(second) || !echoes(first) {
		t.Error("no echo through the relay")
	}
	relay.Close()
	if echoes(first) {
		t.Error("the relay answers after Close")
	}
}

func TestUplinkReachesAClientThatWasAlreadySending(t *testing.T) {
	namespace, link := echoingCell(t), network.Link{Subnet: netip.MustParsePrefix("198.19.0.0/16"), Slot: 1}
	require.NoError(t, link.Connect(namespace))
	defer func() { require.NoError(t, link.Disconnect()) }()
	client := dial(t, echoPort.Published.Port())
	if echoes(client) {
		t.Fatal("the port answers before it is published")
	}
	uplink := network.NewUplink(link, namespace, share.Share{})
	defer uplink.Close()
	_, err := uplink.Publish([]network.Port{echoPort})
	require.NoError(t, err)
	if !echoes(client) {
		t.Error("no echo through the uplink")
	}
}
