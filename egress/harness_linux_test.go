package egress

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"bulkhead/internal/testhost"
	"bulkhead/policy"
)

const (
	outside  = "192.0.2.2"
	patience = time.Minute
)

func TestMain(m *testing.M) { testhost.Main(m) }

// rig is a gateway on the private host's loopback, outside of which every name has one address.
type rig struct {
	*testing.T
	*Gateway
	// servers is the CA of what is out there.
	servers *Authority

	mu           sync.Mutex
	access       Access
	limits       Limits
	credentials  []Credential
	destinations map[string]netip.AddrPort // By the client's address.
}

func newRig(t *testing.T, allowed, rego string) *rig {
	t.Helper()
	address, err := netlink.ParseAddr(outside + "/32")
	require.NoError(t, err)
	require.NoError(t, netlink.AddrReplace(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1, Name: "lo"}}, address))
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "own.rego"), []byte("package bulkhead.egress\n"+rego), 0o600))
	loaded, err := policy.Load(t.Context(), policy.Source{Package: policy.Egress, Preset: "egress", Paths: []string{dir}})
	require.NoError(t, err)
	host := &Host{
		Policy: func(Repo) *policy.Policy { return loaded }, Sets: testSets(t), Secret: []byte(rand.Text() + rand.Text()),
		Repos: netip.MustParsePrefix("198.19.0.0/16"), Owns: func(a netip.Addr) bool { return a.String() == "192.0.2.1" },
		Lookup: func(context.Context, string, string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr(outside)}, nil
		},
		Roots: x509.NewCertPool(), LoginFile: filepath.Join(dir, "config.json"), Audit: func(Repo, Rule, policy.Decision) error { return nil },
	}
	r := &rig{T: t, access: host.Sets.Allow(nil, rules(t, allowed)), destinations: map[string]netip.AddrPort{}}
	r.servers, err = host.Authority("servers")
	require.NoError(t, err)
	host.Roots.AddCert(r.servers.certificate)
	fork := Fork{
		Open: func() bool { return true }, LogFile: filepath.Join(dir, "log"),
		Access:      func() (Access, Limits) { defer r.lock()(); return r.access, r.limits },
		Credentials: func() ([]Credential, error) { defer r.lock()(); return r.credentials, nil },
	}
	fork.Authority, err = host.Authority("fork")
	require.NoError(t, err)
	sockets := Sockets{
		Connections: r.listen("127.0.0.1:0"), DNSStream: r.listen("127.0.0.1:0"), Strays: noStrays{}, Block: netip.MustParsePrefix("198.18.0.0/16"),
		Destination: func(conn *net.TCPConn) (netip.AddrPort, error) {
			defer r.lock()()
			return r.destinations[conn.RemoteAddr().String()], nil
		},
	}
	sockets.DNS, err = net.ListenPacket("udp", "127.0.0.1:0")
	require.NoError(t, err)
	r.Gateway, err = host.Serve(fork, sockets)
	require.NoError(t, err)
	t.Cleanup(r.Close)
	return r
}

type noStrays struct{}

func (noStrays) Next() (netip.AddrPort, bool, error) { return netip.AddrPort{}, false, io.EOF }
func (noStrays) Close() error                        { return nil }

func (r *rig) lock() (unlock func()) {
	r.mu.Lock()
	return r.mu.Unlock
}

func (r *rig) listen(address string) *net.TCPListener {
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.MustParseAddrPort(address)))
	require.NoError(r, err)
	r.Cleanup(func() { listener.Close() })
	return listener
}

// dial connects as the fork would.
func (r *rig) dial(_ context.Context, _, hostAndPort string) (net.Conn, error) {
	to, err := ParseRule(hostAndPort)
	if err != nil {
		return nil, err
	}
	defer r.lock()()
	conn, err := net.Dial("tcp", r.sockets.Connections.Addr().String())
	if err != nil {
		return nil, err
	}
	r.Cleanup(func() { conn.Close() })
	r.destinations[conn.LocalAddr().String()] = netip.AddrPortFrom(r.names.addressOf(to.Host), uint16(to.Port))
	return conn, conn.SetDeadline(time.Now().Add(patience))
}

func (r *rig) connect(hostAndPort string) *net.TCPConn {
	r.Helper()
	conn, err := r.dial(r.Context(), "tcp", hostAndPort)
	require.NoError(r, err)
	return conn.(*net.TCPConn)
}

// serveTCP runs a server out there.
func (r *rig) serveTCP(port int, serve func(*net.TCPConn)) {
	listener := r.listen(net.JoinHostPort(outside, strconv.Itoa(port)))
	go func() {
		for conn, err := listener.AcceptTCP(); err == nil; conn, err = listener.AcceptTCP() {
			go func() { defer conn.Close(); serve(conn) }()
		}
	}()
}

// serveHTTPS runs a server on port 443 out there, with certificates of issuer's.
func (r *rig) serveHTTPS(issuer *Authority, handle http.HandlerFunc) {
	server := &http.Server{Handler: handle, ErrorLog: quiet, TLSConfig: &tls.Config{
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			certificate, err := issuer.certificateFor(hello.ServerName)
			return &certificate, err
		},
	}}
	listener := r.listen(outside + ":443")
	go func() { _ = server.ServeTLS(listener, "", "") }() // It ends with Close.
	r.Cleanup(func() { server.Close() })
}

// do sends a request from the fork, over HTTP/2. header is names and values in turn.
func (r *rig) do(method, url string, body io.Reader, header ...string) *http.Response {
	r.Helper()
	roots := x509.NewCertPool()
	roots.AddCert(r.fork.Authority.certificate)
	request, err := http.NewRequestWithContext(r.Context(), method, url, body)
	require.NoError(r, err)
	for pair := range slices.Chunk(header, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	if sized, ok := body.(interface{ Len() int }); ok {
		request.ContentLength = int64(sized.Len())
	}
	reply, err := (&http.Transport{DialContext: r.dial, ForceAttemptHTTP2: true, TLSClientConfig: &tls.Config{RootCAs: roots}}).RoundTrip(request)
	require.NoError(r, err)
	return reply
}

// fetch is do for a reply that ends.
func (r *rig) fetch(method, url string, body io.Reader, header ...string) (status int, text string) {
	r.Helper()
	reply := r.do(method, url, body, header...)
	defer reply.Body.Close()
	content, err := io.ReadAll(reply.Body)
	require.NoError(r, err)
	return reply.StatusCode, string(content)
}

// awaitRow waits for a row of the log.
func (r *rig) awaitRow(matches func(Count) bool) {
	r.Helper()
	for deadline := time.Now().Add(patience); !slices.ContainsFunc(r.Counts(), matches); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("the log lacks the row: %+v", r.Counts())
		}
	}
}
