// Package egress compares a fork's way out, through the gateway, with a grand's, through the kernel.
package egress

import (
	"cmp"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"bulkhead/internal/testhost"
	"bulkhead/internal/testhost/internet"
	"bulkhead/isolate/thread"
)

const (
	rounds      = 9
	transfer    = 256 << 20
	connections = 100 // in each round
	name        = "bench.example.com"
)

func TestMain(m *testing.M) { testhost.Main(m) }

// setUp prints, for the grand and then the fork, a container's process and the address that it has for the name.
const setUp = `
bulkhead repo create shop --no-encrypt >&2
eval "$(bulkhead repo env shop)"
docker load -qi "$BUSYBOX_TAR" >&2
docker run -d --init --name client busybox sleep 7777 >&2
pgrep -nfx 'sleep 7777'
echo ` + internet.Address + `
bulkhead repo fork shop --tag try --allow-egress '` + name + `:*' >&2
eval "$(bulkhead repo env shop:try)"
pgrep -nfx 'sleep 7777'
docker exec client nslookup -type=a ` + name + ` | awk '/^Address: / { print $2 }'
`

// container opens sockets in a real container's network namespace.
type container struct {
	namespace *os.File
	address   string
}

func BenchmarkEgress(b *testing.B) {
	dir := b.TempDir()
	outside := internet.Start(b, dir)
	defer outside.Stop(b)
	buffer := make([]byte, 256<<10)
	serve(outside.Listen(b, "7"), func(conn net.Conn) error { _, err := io.CopyN(conn, conn, 1); return err })
	serve(outside.Listen(b, "19"), func(conn net.Conn) error { return send(conn, buffer) })
	serve(outside.Listen(b, "443"), func(conn net.Conn) error {
		return tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{outside.Certificate}}).Handshake()
	})

	bin, err := filepath.Abs(cmp.Or(os.Getenv("BULKHEAD_TEST_BIN"), "../../bin"))
	must(b, err)
	env := append(os.Environ(), "PATH="+bin+":"+os.Getenv("PATH"), "BULKHEAD_ROOT="+filepath.Join(dir, "state"), "BUSYBOX_TAR="+testhost.BusyboxTar(b))
	defer shell(b, env, "bulkhead shutdown")
	var grand, fork container
	printed := strings.Fields(shell(b, env, setUp))
	for i, c := range []*container{&grand, &fork} {
		c.namespace, err = os.Open("/proc/" + printed[2*i] + "/ns/net")
		must(b, err)
		defer c.namespace.Close()
		c.address = printed[2*i+1]
	}

	b.Run("throughput", func(b *testing.B) {
		into := make([]byte, len(buffer))
		kernel, gateway := compare(b, grand, fork, "19", 1, func(conn net.Conn) error { return receive(conn, into) })
		b.ReportMetric(transfer/1e6/kernel.Seconds(), "grand-MB/s")
		b.ReportMetric(transfer/1e6/gateway.Seconds(), "fork-MB/s")
		b.ReportMetric(kernel.Seconds()/gateway.Seconds(), "fork/grand")
	})
	latency := func(port string, exchange func(net.Conn) error) func(*testing.B) {
		return func(b *testing.B) {
			kernel, gateway := compare(b, grand, fork, port, connections, exchange)
			b.ReportMetric(kernel.Seconds()*1e3, "grand-ms")
			b.ReportMetric((gateway-kernel).Seconds()*1e3, "added-ms")
		}
	}
	b.Run("first-byte", latency("7", func(conn net.Conn) error {
		_, err := conn.Write([]byte{0})
		_, readErr := io.ReadFull(conn, make([]byte, 1))
		return errors.Join(err, readErr)
	}))
	b.Run("tls-handshake", latency("443", func(conn net.Conn) error {
		return tls.Client(conn, &tls.Config{ServerName: name, InsecureSkipVerify: true}).Handshake()
	}))
}

// compare returns the median time to connect and do exchange, from rounds that alternate between the two.
func compare(b *testing.B, grand, fork container, port string, times int, exchange func(net.Conn) error) (kernel, gateway time.Duration) {
	taken := map[container][]time.Duration{}
	for b.Loop() {
		for _, c := range slices.Repeat([]container{grand, fork}, rounds) {
			must(b, thread.InNetwork(c.namespace, func() error {
				for range times {
					began := time.Now()
					conn, err := net.Dial("tcp", net.JoinHostPort(c.address, port))
					if err != nil {
						return err
					}
					err = exchange(conn)
					taken[c] = append(taken[c], time.Since(began))
					if err := errors.Join(err, conn.Close()); err != nil {
						return err
					}
				}
				return nil
			}))
		}
	}
	b.ReportMetric(0, "ns/op")
	median := func(all []time.Duration) time.Duration { return slices.Sorted(slices.Values(all))[len(all)/2] }
	return median(taken[grand]), median(taken[fork])
}

func send(conn net.Conn, buffer []byte) (err error) {
	for sent := 0; sent < transfer && err == nil; sent += len(buffer) {
		_, err = conn.Write(buffer)
	}
	return err
}

func receive(conn net.Conn, buffer []byte) (err error) {
	for received := 0; received < transfer && err == nil; received += len(buffer) {
		_, err = io.ReadFull(conn, buffer)
	}
	return err
}

func serve(listener net.Listener, handle func(net.Conn) error) {
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				_ = handle(conn) // The client reports what went wrong.
			}()
		}
	}()
}

func shell(b *testing.B, env []string, script string) string {
	b.Helper()
	var stderr strings.Builder
	cmd := exec.Command("bash", "-e", "-o", "pipefail", "-c", script)
	cmd.Env, cmd.Stderr = env, &stderr
	out, err := cmd.Output()
	if err != nil {
		b.Fatalf("%v\n%s", err, &stderr)
	}
	return string(out)
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}
