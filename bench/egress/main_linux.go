// Egress compares a fork's way out, through the gateway, with a grand's, through the kernel.
package main

import (
	"crypto/tls"
	"errors"
	"flag"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"bulkhead/bench/internal/measure"
	"bulkhead/internal/testhost"
	"bulkhead/internal/testhost/internet"
	"bulkhead/isolate/thread"
)

const (
	name      = "bench.example.com"
	chunkSize = 256 << 10
)

var (
	rounds      = flag.Int("rounds", 9, "how many times each contender runs")
	megabytes   = flag.Int("megabytes", 256, "the size of the download")
	connections = flag.Int("connections", 100, "how many connections a round makes")
)

// setUp prints, for the grand and then the fork, a container's process and the address that it has for the name.
const setUp = `
bulkhead repo create shop --no-encrypt >&2
eval "$(bulkhead repo env shop)"
docker load -qi "$1" >&2
docker run -d --init --name client busybox sleep 7777 >&2
pgrep -nfx 'sleep 7777'
echo ` + internet.Address + `
bulkhead repo fork shop --tag try --allow-egress '` + name + `:*' >&2
eval "$(bulkhead repo env shop:try)"
pgrep -nfx 'sleep 7777'
docker exec client nslookup -type=a ` + name + ` | awk '/^Address: / { print $2 }'
`

// work is one row: what a client and a server do on a port.
type work struct {
	title, port    string
	times          int
	client, server func(net.Conn) error
}

func main() { measure.Main(run) }

func run(dir string) error {
	fixtures := measure.Fixtures(dir)
	outside := internet.Start(fixtures, dir)
	defer outside.Stop(fixtures)
	printed, err := measure.Shell(setUp, testhost.BusyboxTar(fixtures))
	if err != nil {
		return err
	}
	words := strings.Fields(printed)
	if len(words) != 4 {
		return errors.New("the containers have no address for " + name + ": " + printed)
	}
	grand, fork := container{words[0], words[1]}, container{words[2], words[3]}

	measure.Table("A grand")
	for _, w := range []work{
		{"a fork's download", "19", 1, receive, send},
		{"a fork connects, and exchanges one byte", "7", *connections, ping, echo},
		{"a fork connects, and does a TLS handshake", "443", *connections, func(conn net.Conn) error {
			return tls.Client(conn, &tls.Config{ServerName: name, InsecureSkipVerify: true}).Handshake()
		}, func(conn net.Conn) error {
			return tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{outside.Certificate}}).Handshake()
		}},
	} {
		go serve(outside.Listen(fixtures, w.port), w.server)
		took, err := measure.Medians(*rounds, fork.doing(w), grand.doing(w))
		if err != nil {
			return err
		}
		if rate := float64(*megabytes) * 1000; w.port == "19" {
			measure.Row(w.title, "MiB/s", rate/took[0], rate/took[1], measure.Target{})
		} else {
			measure.Row(w.title, "ms", took[0], took[1], measure.Target{})
		}
	}
	return nil
}

// container opens sockets in a real container's network namespace.
type container struct{ pid, serverAddress string }

// doing gives the median time to connect and do the work.
func (c container) doing(w work) measure.Contender {
	return func(int) (float64, error) {
		namespace, err := os.Open("/proc/" + c.pid + "/ns/net")
		if err != nil {
			return 0, err
		}
		defer namespace.Close()
		took := make([]float64, w.times)
		err = thread.InNetwork(namespace, func() error {
			for i := range took {
				began := time.Now()
				conn, err := net.Dial("tcp", net.JoinHostPort(c.serverAddress, w.port))
				if err != nil {
					return err
				}
				err = w.client(conn)
				took[i] = measure.Milliseconds(time.Since(began))
				if err := errors.Join(err, conn.Close()); err != nil {
					return err
				}
			}
			return nil
		})
		return measure.Median(took), err
	}
}

func serve(listener net.Listener, handle func(net.Conn) error) {
	for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
		go func() {
			defer conn.Close()
			_ = handle(conn) // The client reports what went wrong.
		}()
	}
}

func send(conn net.Conn) error { return inChunks(conn.Write) }

func receive(conn net.Conn) error {
	return inChunks(func(chunk []byte) (int, error) { return io.ReadFull(conn, chunk) })
}

func inChunks(move func([]byte) (int, error)) (err error) {
	chunk := make([]byte, chunkSize)
	for moved := 0; moved < *megabytes<<20 && err == nil; moved += chunkSize {
		_, err = move(chunk)
	}
	return err
}

func ping(conn net.Conn) error {
	_, err := conn.Write([]byte{0})
	_, readErr := io.ReadFull(conn, make([]byte, 1))
	return errors.Join(err, readErr)
}

func echo(conn net.Conn) error {
	_, err := io.CopyN(conn, conn, 1)
	return err
}
