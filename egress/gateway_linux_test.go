package egress

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func echo(conn *net.TCPConn) { _, _ = io.Copy(conn, conn) }

func expect(t *testing.T, conn net.Conn, send, want string) {
	t.Helper()
	_, err := io.WriteString(conn, send)
	require.NoError(t, err)
	got := make([]byte, len(want))
	if _, err := io.ReadFull(conn, got); err != nil || string(got) != want {
		t.Fatalf("%q got %q (%v), want %q", send, got, err, want)
	}
}

func expectReset(t *testing.T, conn net.Conn) {
	t.Helper()
	if _, err := io.ReadAll(conn); !errors.Is(err, syscall.ECONNRESET) {
		t.Fatalf("the connection ended with %v, not a reset", err)
	}
}

// None of these addresses is dialled.
func TestAddressClasses(t *testing.T) {
	r := newRig(t, "db.example.com:5432 10.0.0.5:5432 10.0.0.6:22", "")
	for class, addresses := range map[string]string{
		classPublic:    "192.0.2.2 2001:db8::2 ::ffff:192.0.2.2",
		classLoopback:  "127.0.0.1 127.9.9.9 ::1 ::ffff:127.0.0.1",
		classLinkLocal: "169.254.169.254 ::ffff:169.254.169.254 fe80::1 fe80::1%eth0",
		classPrivate:   "10.0.0.6 172.16.0.1 192.168.1.1 100.100.100.200 168.63.129.16 fd00:ec2::254",
		classReserved:  "0.0.0.0 0.1.2.3 :: 224.0.0.1 255.255.255.255 240.0.0.1 198.18.0.1 192.0.0.192 ff02::1 64:ff9b::a00:1 2002:a00:1:: 2001::1 ::a00:1",
		classHost:      "192.0.2.1 ::ffff:192.0.2.1",
		classRepo:      "198.19.0.18",
	} {
		for text := range strings.FieldsSeq(addresses) {
			address := netip.MustParseAddr(text)
			got, decision := r.host.classify(address), r.judge(r.describeAddress(Rule{"db.example.com", 5432}, address))
			if got != class || decision.Allowed != (class == classPublic) {
				t.Errorf("%s is %s, want %s: %+v", text, got, class, decision)
			}
		}
	}
	if decision := r.judge(r.describeAddress(Rule{"db.example.com", 5432}, netip.MustParseAddr("10.0.0.5"))); !decision.Allowed {
		t.Errorf("a named address is refused: %+v", decision)
	}
}

func TestDNS(t *testing.T) {
	r := newRig(t, "db.example.com:5432 *.example.org:*", `deny contains "not this one" if input.host == "denied.example.org"`)
	for _, server := range []net.Addr{r.sockets.DNS.LocalAddr(), r.sockets.DNSStream.Addr()} {
		resolver := net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
			return net.Dial(server.Network(), server.String())
		}}
		for name, resolves := range map[string]bool{"DB.example.com.": true, "a.example.org.": true, "denied.example.org.": false, "example.com.": false} {
			addresses, err := resolver.LookupNetIP(t.Context(), "ip", name)
			if missing, _ := errors.AsType[*net.DNSError](err); resolves && (err != nil || r.names.hostAt(addresses[0].Unmap()) != canonical(name)) ||
				!resolves && (missing == nil || !missing.IsNotFound) {
				t.Errorf("%s over %s: %v, %v", name, server.Network(), addresses, err)
			}
		}
	}
}

func TestAnyProtocol(t *testing.T) {
	r := newRig(t, "a.example.com:*", "")
	r.serveTCP(25, func(conn *net.TCPConn) { _, _ = io.WriteString(conn, "220\r\n"); echo(conn) })
	r.serveTCP(7, echo)

	mail := r.connect("a.example.com:25")
	expect(t, mail, "", "220\r\n")
	expect(t, mail, "EHLO fork\r\n", "EHLO fork\r\n")
	expect(t, r.connect("a.example.com:7"), "GET key\r\n", "GET key\r\n")
	expect(t, r.connect("a.example.com:7"), "ruok", "ruok")

	brief := r.connect("a.example.com:25")
	_, err := io.WriteString(brief, "stat")
	require.NoError(t, errors.Join(err, brief.CloseWrite()))
	if got, err := io.ReadAll(brief); err != nil || string(got) != "220\r\nstat" {
		t.Errorf("a client that ends its side got %q, %v", got, err)
	}

	sent := make([]byte, 5*bulkBytes)
	_, _ = rand.Read(sent[1:])
	bulk := r.connect("a.example.com:7")
	go func() { _, _ = bulk.Write(sent); _ = bulk.CloseWrite() }()
	if got, err := io.ReadAll(bulk); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("%d of %d bytes came back: %v", len(got), len(sent), err)
	}
	total := int64(len(sent) + len("GET key\r\nruok"))
	r.awaitRow(func(c Count) bool { return c.Port == 7 && c.Count == 3 && c.Sent == total && c.Received == total })

	expectReset(t, r.connect("a.example.com:9"))
	r.awaitRow(func(c Count) bool { return c.Port == 9 && c.Verdict == Failed })
}

func TestServerNameOnAnyPort(t *testing.T) {
	r := newRig(t, "a.example.com:*", "")
	arrived := make(chan string, 10)
	r.serveTCP(8080, func(conn *net.TCPConn) {
		first := make([]byte, maxHello)
		if n, _ := conn.Read(first); n > 0 {
			arrived <- string(first[:n])
			_, _ = io.WriteString(conn, "HTTP/1.1 204 No Content\r\n\r\n")
		}
	})
	for _, request := range []string{
		"GET / HTTP/1.1\r\nHost: b.example.com\r\n\r\n", "GET http://b.example.com/ HTTP/1.1\r\nHost: a.example.com\r\n\r\n", "GET / HTTP/1.0\r\n\r\n",
		"CONNECT a.example.com:22 HTTP/1.1\r\nHost: a.example.com\r\n\r\n", "GET / HTTP/1.1\r\nHost: a.example.com\r\nConnection: upgrade\r\nUpgrade: tls/1.2\r\n\r\n",
	} {
		expect(t, r.connect("a.example.com:8080"), request, strings.Fields(request)[2]+" 403")
	}
	expect(t, r.connect("a.example.com:8080"), "\r\nGET\t/ http/1.1\nHost: b.example.com\n\n", "HTTP/1.1 400")
	for _, name := range []string{"b.example.com", ""} {
		if err := tls.Client(r.connect("a.example.com:8080"), &tls.Config{ServerName: name, InsecureSkipVerify: true}).Handshake(); !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("TLS for %q: %v", name, err)
		}
	}
	expect(t, r.connect("a.example.com:8080"), "GET /good HTTP/1.1\r\nHost: A.example.com:8080\r\n\r\n", "HTTP/1.1 204")
	if first := <-arrived; !strings.HasPrefix(first, "GET /good") {
		t.Errorf("%q arrived", first)
	}

	// A request that pauses until its start has been passed on gets no further.
	r.serveTCP(7, echo)
	slow := r.connect("a.example.com:7")
	expect(t, slow, "GE", "GE")
	expect(t, slow, "T / HTTP/1.1\r\nHost: b.example.com\r\n\r\n", "")
	if rest, _ := io.ReadAll(slow); len(rest) > 0 {
		t.Errorf("%q arrived", rest)
	}

	web := r.connect("a.example.com:443")
	expect(t, web, "SSH-2.0-fork\r\n", "")
	expectReset(t, web)
}

func TestALowerCeilingCutsConnections(t *testing.T) {
	r := newRig(t, "*.example.com:7", "")
	r.serveTCP(7, echo)
	kept, cut := r.connect("a.example.com:7"), r.connect("b.example.com:7")
	expect(t, kept, "1", "1")
	expect(t, cut, "1", "1")
	unlock := r.lock()
	r.limits.Ceiling = rules(t, "a.example.com:*")
	unlock()
	r.Review()
	expectReset(t, cut)
	expect(t, kept, "2", "2")
}

func TestWhatAForkCanMakeItHoldIsBounded(t *testing.T) {
	r := newRig(t, "*.example.com:*", "")
	for i := range 2 * maxNames {
		name := fmt.Sprintf("n%d.example.com", i)
		if r.names.hostAt(r.names.addressOf(name)) != name {
			t.Fatalf("%s shares its address", name)
		}
		r.count(Rule{Host: name}, refusal("flood", "%s", strings.Repeat("x", 1000)))
	}
	if counts := r.Counts(); len(r.names.hosts) != maxNames || len(counts) != maxRows+1 || counts[0].Host != Others || len(counts[1].Reason) != maxReason {
		t.Errorf("it holds %d names and %d rows", len(r.names.hosts), len(counts))
	}

	r.serveTCP(7, echo)
	var last net.Conn
	for range maxConnections {
		last = r.connect("a.example.com:7")
		expect(t, last, "1", "1")
	}
	r.awaitRow(func(c Count) bool { return c.Verdict == Allowed && c.Count == maxConnections })
	if conn, err := r.dial(t.Context(), "tcp", "a.example.com:7"); err == nil {
		expectReset(t, conn)
	}
	last.Close()
	for deadline := time.Now().Add(patience); len(r.connections) == maxConnections && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	expect(t, r.connect("a.example.com:7"), "1", "1")
}
