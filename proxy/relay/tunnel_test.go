package relay

import (
	"bufio"
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"path/filepath"
	"testing"
)

func connected(t *testing.T, network string) (near, far net.Conn) {
	t.Helper()
	address := map[string]string{"unix": filepath.Join(t.TempDir(), "s"), "tcp": "127.0.0.1:0"}[network]
	listener, err := net.Listen(network, address)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if near, err = net.Dial(network, listener.Addr().String()); err == nil {
		far, err = listener.Accept()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { near.Close(); far.Close() })
	return near, far
}

// Between unix sockets, all but the first MiB is spliced.
func TestPipe(t *testing.T) {
	sent := make([]byte, 8*spliceAfter+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent) // It cannot fail.
	for _, network := range []string{"unix", "tcp"} {
		for _, wanted := range []int{len(sent), 2 * spliceAfter} {
			sender, from := connected(t, "unix")
			to, receiver := connected(t, network)
			go func() {
				defer sender.Close()
				// A stream that is cut goes on until the pipe gives up.
				for _, err := sender.Write(sent); err == nil && wanted < len(sent); {
					_, err = sender.Write(sent)
				}
			}()
			written := make(chan bool)
			go func() { written <- pipe(to, from, bufio.NewReader(from)) }()
			got := make([]byte, wanted)
			_, err := io.ReadFull(receiver, got)
			if receiver.Close(); err != nil || !bytes.Equal(got, sent[:wanted]) || <-written != (wanted == len(sent)) {
				t.Errorf("%d bytes to %s: %v, or other bytes, or the wrong result", wanted, network, err)
			}
		}
	}
}
