package network

import (
	"net/netip"
	"testing"
)

// synToHTTPS is the start of a TCP packet to 192.0.2.7:443.
var synToHTTPS = []byte{0x45, 0, 0, 40, 0, 0, 0x40, 0, 64, 6, 0, 0, 172, 17, 0, 2, 192, 0, 2, 7, 0x80, 0, 1, 187}

func TestDestinationOf(t *testing.T) {
	if to, isTCP := destinationOf(synToHTTPS); to != netip.MustParseAddrPort("192.0.2.7:443") || !isTCP {
		t.Errorf("got %v, %v", to, isTCP)
	}
}

// FuzzDestinationOf checks that a packet, which a fork may forge, yields its own address or none.
func FuzzDestinationOf(f *testing.F) {
	f.Add(synToHTTPS)
	f.Add(append([]byte{0x4f}, synToHTTPS[1:]...))
	f.Fuzz(func(t *testing.T, packet []byte) {
		if to, _ := destinationOf(packet); to.IsValid() && string(to.Addr().AsSlice()) != string(packet[16:20]) {
			t.Errorf("%x is not headed for %v", packet, to)
		}
	})
}
