package egress

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
)

// A rule is stored as it was meant, and covers an address only by spelling it.
func FuzzRule(f *testing.F) {
	for _, seed := range []string{"API.example.com.:0443", "*.example.com:*", "*", "[2001:DB8::1]:22", "::ffff:192.0.2.7", "@registries"} {
		f.Add(seed, "192.0.2.7:443")
		f.Add(seed, "a.example.com:443")
	}
	f.Fuzz(func(t *testing.T, text, other string) {
		rule, err := ParseRule(text)
		if err != nil {
			return
		}
		if again, err := ParseRule(rule.String()); err != nil || again != rule || strings.ContainsFunc(rule.String(), func(r rune) bool { return r <= ' ' || r > '~' }) {
			t.Fatalf("%q is stored as %q, and read as %q, %v", text, rule, again, err)
		}
		to, err := ParseRule(other)
		if err != nil || rule.IsSet() || to.IsSet() || !rule.covers(to) {
			return
		}
		domain, wild := strings.CutPrefix(rule.Host, "*.")
		if _, isAddress := to.Address(); rule.Host != to.Host && (isAddress || rule.Host != "*" && (!wild || !strings.HasSuffix(to.Host, "."+domain))) {
			t.Errorf("%q covers %q", rule, to)
		}
		if sets := (Sets{}); sets.grantOf(sets.Deny(sets.Allow(nil, []Rule{to}), []Rule{rule}), to).reach != nothing {
			t.Errorf("%q is still allowed once %q is denied", to, rule)
		}
	})
}

// What a server would take for a request is never passed on unjudged, and a usual one not even in pieces.
func FuzzProtocol(f *testing.F) {
	for _, seed := range []string{"GET / HTTP/1.1\r\nHost: a\r\n\r\n", "M-SEARCH * HTTP/1.0\n\n", "A1 http://a/ HTTP/1.1\n\n", "PRI * HTTP/2.0\r\n\r\n", "SSH-2.0-x\r\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, sent []byte) {
		request, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(sent)))
		if err != nil {
			return
		}
		if found := protocolOf(sent); found != plainHTTP && found != plainHTTP2 {
			t.Errorf("%q is taken for protocol %d", sent, found)
		}
		if strings.Trim(request.Method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-") != "" {
			return
		}
		for size := range min(len(sent), 200) {
			if protocolOf(sent[:size]) == other {
				t.Errorf("%q would be relayed", sent[:size])
			}
		}
	})
}

// recorded is a peer that has sent from, and keeps what it is told.
type recorded struct {
	net.Conn
	from io.Reader
	told bytes.Buffer
}

func (r *recorded) Read(p []byte) (int, error)  { return r.from.Read(p) }
func (r *recorded) Write(p []byte) (int, error) { return r.told.Write(p) }

// A hello passes only if a server that is sent the same finds the allowed name in it, and then no byte is lost.
func FuzzHello(f *testing.F) {
	const allowed = "api.example.com"
	for _, name := range []string{allowed, "other.example.com"} {
		server := &recorded{from: strings.NewReader("")}
		_ = tls.Client(server, &tls.Config{ServerName: name, CurvePreferences: []tls.CurveID{tls.X25519}}).Handshake() // Nobody answers.
		hello := server.told.Bytes()
		f.Add(slices.Concat(hello, []byte("more")))
		f.Add(slices.Concat(hello[:3], []byte{0, 1}, hello[5:6], hello[:3], []byte{byte((len(hello) - 6) >> 8), byte(len(hello) - 6)}, hello[6:]))
	}
	f.Fuzz(func(t *testing.T, sent []byte) {
		c := &connection{to: Rule{allowed, 443}, client: new(net.TCPConn), ahead: bufio.NewReaderSize(bytes.NewReader(sent), maxFirstLine)}
		greeting, err := c.readHello()
		var named string
		_ = tls.Server(&recorded{from: io.LimitReader(bytes.NewReader(sent), maxHello)}, &tls.Config{
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return nil, errors.ErrUnsupported },
			GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
				named = hello.ServerName
				return nil, nil
			},
		}).Handshake() // It has no certificate.
		isAllowed := len(named) == len(allowed) && strings.EqualFold(named, allowed)
		if isAllowed != (err == nil) {
			t.Fatalf("for the name %q: %v", named, err)
		}
		if rest, _ := io.ReadAll(c.ahead); err == nil && !bytes.Equal(append(greeting.read, rest...), sent) {
			t.Error("the server would get other bytes")
		}
	})
}

// Whatever a credential's value is, and wherever a reply is cut, the value does not come out.
func FuzzScrubAnyValue(f *testing.F) {
	f.Add("p<a>ss wörd\"/", []byte("p<a"), uint8(3))
	f.Add("abababab", []byte("ab"), uint8(0))
	f.Fuzz(func(t *testing.T, value string, around []byte, size uint8) {
		const standIn = "\x00"
		if value == "" || strings.ContainsAny(value, "\n"+standIn) { // No header holds these.
			return
		}
		secrets := newSecrets([]Credential{{Reference: standIn, Value: []byte(value)}})
		var got, clean, held []byte
		for piece := range slices.Chunk(slices.Concat(around, []byte(value), around), int(size)+1) {
			clean, held = secrets.scrub(slices.Concat(held, piece), true)
			got = append(got, clean...)
		}
		if last, _ := secrets.scrub(held, false); bytes.Contains(append(got, last...), []byte(value)) {
			t.Errorf("%q came out in %q", value, append(got, last...))
		}
	})
}
