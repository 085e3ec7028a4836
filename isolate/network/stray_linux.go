package network

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"syscall"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"bulkhead/isolate/thread"
)

// From linux/netfilter/nfnetlink_log.h.
const (
	nflogConfigure = unix.NFNL_SUBSYS_ULOG<<8 | 1
	nflogCommand   = 1
	nflogBind      = 1
	nflogMode      = 2
	nflogCopy      = 2
	nflogBatch     = 5
	nflogPayload   = 9
)

const (
	strayGroup = 7111
	// strayBytes has room for the longest IPv4 header and the ports after it.
	strayBytes = 64
)

// Strays reports the packets that a fork sent to unroutable destinations. They are logged inside the fork, which could
// falsify them.
type Strays struct {
	*os.File
	buffer []byte
}

// WatchStrays listens to the log statement of gatewayRules.
func WatchStrays(namespace *os.File) (*Strays, error) {
	var fd int
	err := thread.InNetwork(namespace, func() (err error) {
		fd, err = unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_NETFILTER)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("watch for stray packets: %w", err)
	}
	request := nl.NewNetlinkRequest(nflogConfigure, 0)
	request.AddData(&nl.Nfgenmsg{ResId: nl.Swap16(strayGroup)})
	request.AddData(nl.NewRtAttr(nflogCommand, []byte{nflogBind}))
	request.AddData(nl.NewRtAttr(nflogMode, append(nl.BEUint32Attr(strayBytes), nflogCopy, 0)))
	request.AddData(nl.NewRtAttr(nflogBatch, nl.BEUint32Attr(1)))
	// Once it is connected, only the kernel can send to it.
	err = unix.Connect(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK})
	s := &Strays{os.NewFile(uintptr(fd), "nflog"), make([]byte, 4096)}
	if err == nil {
		_, err = s.Write(request.Serialize())
	}
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("watch for stray packets: %w", err)
	}
	return s, nil
}

// Next waits for a packet, and returns where it was headed. The port is 0 unless it is TCP or UDP.
func (s *Strays) Next() (to netip.AddrPort, isTCP bool, err error) {
	for {
		n, err := s.Read(s.buffer)
		if err != nil && !errors.Is(err, unix.ENOBUFS) { // That only says that some were lost.
			return to, false, err
		}
		if to, isTCP = destinationOf(payloadOf(s.buffer[:n])); to.IsValid() {
			return to, isTCP, nil
		}
	}
}

// destinationOf returns the zero address for all but an IPv4 packet.
func destinationOf(packet []byte) (to netip.AddrPort, isTCP bool) {
	if len(packet) < 20 || packet[0]>>4 != 4 {
		return to, false
	}
	var port uint16
	header, protocol := int(packet[0]&15)*4, packet[9]
	isFirstFragment := binary.BigEndian.Uint16(packet[6:])&0x1fff == 0
	if isFirstFragment && len(packet) >= header+4 && (protocol == unix.IPPROTO_TCP || protocol == unix.IPPROTO_UDP) {
		port = binary.BigEndian.Uint16(packet[header+2:])
	}
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte(packet[16:20])), port), protocol == unix.IPPROTO_TCP
}

// payloadOf reads what only the kernel can send.
func payloadOf(datagram []byte) []byte {
	messages, err := syscall.ParseNetlinkMessage(datagram)
	if err != nil || len(messages) == 0 || messages[0].Header.Type != unix.NFNL_SUBSYS_ULOG<<8 {
		return nil
	}
	attributes, _ := nl.ParseRouteAttrAsMap(messages[0].Data[nl.SizeofNfgenmsg:]) // Then there is no payload.
	return attributes[nflogPayload].Value
}
