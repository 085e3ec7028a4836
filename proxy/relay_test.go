package proxy_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/websocket"

	"bulkhead/internal/testhost"
	"bulkhead/proxy"
	"bulkhead/proxy/relay"
)

// wire is a client that writes its own bytes.
type wire struct {
	*net.UnixConn
	t      *testing.T
	reader *bufio.Reader
}

func (e *endpoint) dial() *wire {
	e.t.Helper()
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: e.socket})
	require.NoError(e.t, err)
	e.t.Cleanup(func() { conn.Close() })
	require.NoError(e.t, conn.SetDeadline(time.Now().Add(2*patience)))
	return &wire{conn, e.t, bufio.NewReader(conn)}
}

// open sends "METHOD /target", more header lines and a body, and returns the head of the reply.
func (w *wire) open(request, headers, body string) *http.Response {
	w.t.Helper()
	if body != "" && !strings.Contains(headers, "chunked") {
		headers += fmt.Sprintf("Content-Length: %d\r\n", len(body))
	}
	_, err := fmt.Fprintf(w, "%s HTTP/1.1\r\nHost: docker\r\nContent-Type: application/json\r\n%s\r\n%s", request, headers, body)
	require.NoError(w.t, err)
	response, err := http.ReadResponse(w.reader, &http.Request{Method: strings.Fields(request)[0]})
	require.NoError(w.t, err)
	return response
}

func (w *wire) expect(request, headers, body string, status int, want string) {
	w.t.Helper()
	response := w.open(request, headers, body)
	defer response.Body.Close()
	if got := readAll(w.t, response.Body); response.StatusCode != status || !strings.Contains(got, want) {
		w.t.Errorf("%.100s: got %d %.300s, want %d %q", request, response.StatusCode, got, status, want)
	}
}

// stream opens a request whose reply is read later, if at all.
func (w *wire) stream(request, headers, body string) (status int, reply io.Reader) {
	w.t.Helper()
	response := w.open(request, headers, body) //nolint:bodyclose // Closing would read to the end; the connection is closed instead.
	return response.StatusCode, response.Body
}

func readAll(t *testing.T, r io.Reader) string {
	t.Helper()
	text, err := io.ReadAll(r)
	require.NoError(t, err)
	return string(text)
}

const (
	upgrade = "Connection: Upgrade\r\nUpgrade: tcp\r\n"
	chunked = "Transfer-Encoding: chunked\r\n"
)

func chunk(text string) string { return fmt.Sprintf("%x\r\n%s\r\n0\r\n\r\n", len(text), text) }

func TestRelayOnRealDaemon(t *testing.T) {
	e := startProxy(t, testhost.Dockerd(t), loadPolicy(t, "fork", ""))
	e.run("docker run -d --name idle --stop-timeout 0 -i busybox sh -c 'read word; echo $word'")

	// These stay open and quiet while the other cases run.
	quietSince := time.Now()
	quiet := map[string]io.Reader{}
	for want, request := range map[string]string{
		"StatusCode": "POST /v1.41/containers/idle/wait",
		"awake":      "GET /v1.41/containers/idle/logs?follow=1&stdout=1",
		"die":        "GET /v1.41/events?filters=" + url.QueryEscape(`{"container":["idle"],"event":["die"]}`),
	} {
		_, quiet[want] = e.dial().stream(request, "", "") // The head must come before anything happens.
	}
	idleClient, slowClient := e.dial(), e.dial()
	idleClient.expect("GET /_ping", "", "", 200, "OK")
	fmt.Fprint(slowClient, "GET /_ping HTTP/1.1\r\nHo")

	t.Run("half-close", func(t *testing.T) {
		for headers, wantStatus := range map[string]int{upgrade: 101, "": 200} {
			id := e.on(t).expect("POST /containers/idle/exec",
				`{"AttachStdin":true,"AttachStdout":true,"Cmd":["sh","-c","wc -c; sleep 0.3; echo late"]}`, 201)[7:71]
			w := e.on(t).dial()
			if status, _ := w.stream("POST /v1.41/exec/"+id+"/start", headers, "{}"); status != wantStatus {
				t.Fatalf("got %d, want %d", status, wantStatus)
			}
			fmt.Fprint(w, strings.Repeat("x", 3_000_000))
			require.NoError(t, w.CloseWrite())
			if got := readAll(t, w.reader); !strings.Contains(got, "3000000") || !strings.Contains(got, "late") {
				t.Errorf("got %q", got)
			}
		}
	})
	t.Run("the stream ends with the container, and input sent early is kept", func(t *testing.T) {
		id, w := e.on(t).run("docker run -di busybox head -1"), e.on(t).dial()
		fmt.Fprintf(w, "POST /v1.41/containers/%s/attach?stream=1&stdin=1&stdout=1 HTTP/1.1\r\n\r\nearly\n", id)
		if got := readAll(t, w.reader); !strings.HasPrefix(got, "HTTP/1.1 200") || !strings.HasSuffix(got, "early\n") {
			t.Errorf("got %q", got)
		}
	})
	t.Run("websocket", func(t *testing.T) {
		config, err := websocket.NewConfig("ws://docker/v1.41/containers/"+e.on(t).run("docker run -di busybox head -1")+
			"/attach/ws?stream=1&stdin=1&stdout=1", "http://docker")
		require.NoError(t, err)
		socket, err := websocket.NewClient(config, e.on(t).dial())
		require.NoError(t, err)
		fmt.Fprintln(socket, "hello")
		if got := readAll(t, socket); got != "hello\n" {
			t.Errorf("got %q", got)
		}
	})
	t.Run("a failed upgrade opens no tunnel", func(t *testing.T) {
		const smuggled = "GET /v1.41/plugins HTTP/1.1\r\nHost: docker\r\n\r\n"
		id := e.on(t).expect("POST /containers/idle/exec", `{"Cmd":["true"]}`, 201)[7:71]
		for request, body := range map[string]string{
			"/containers/missing/attach": "", "/exec/missing/start": "{}", "/exec/" + id + "/start": `{"Detach":true}`, "/info": "",
		} {
			w := e.on(t).dial()
			method := map[bool]string{true: "GET", false: "POST"}[request == "/info"]
			fmt.Fprintf(w, "%s /v1.41%s HTTP/1.1\r\n%sContent-Length: %d\r\n\r\n%s%s", method, request, upgrade, len(body), body, smuggled)
			require.NoError(t, w.CloseWrite())
			if got := readAll(t, w.reader); !strings.HasPrefix(got, "HTTP/1.1") || strings.Contains(got, "\r\n\r\n[]") || strings.Contains(got, " 101 ") {
				t.Errorf("%s: got %q", request, got)
			}
		}
	})
	t.Run("framing", func(t *testing.T) {
		w := e.on(t).dial()
		w.expect("HEAD /_ping", "", "", 200, "")
		w.expect("HEAD /v1.41/containers/idle/archive?path=/etc", "", "", 200, "")
		w.expect("HEAD /v1.41/nothing", "", "", 403, "")
		w.expect("POST /containers/create", chunked, chunk(`{"Image":"busybox","HostConfig":{"Privileged":true}}`), 403, "[privileged]")
		w.expect("POST /containers/create", chunked, chunk(`{"Image":"busybox"}`), 201, "Id")
		w.expect("GET /v1.41/containers/json?filters="+url.QueryEscape(`{"label":["`+strings.Repeat("x", 40<<10)+`"]}`), "", "", 200, "[]")
		w.expect("GET /v1.41/containers/json?filters="+url.QueryEscape(`{"name":{"idle":true}}`), "", "", 200, "/idle")
		w.expect("GET /v1.41/containers/idle/logs?stdout=1", "", "", 200, "")
		w.expect("GET /version", "", "", 200, `"MinAPIVersion":"1.24"`)
		fmt.Fprint(w, "GET /v1.41/containers/idle/logs?stdout=1 HTTP/1.0\r\n\r\n")
		if got := readAll(t, w.reader); !strings.Contains(got, "200 OK") || strings.Contains(got, "chunked") {
			t.Errorf("HTTP/1.0 got %q", got)
		}
	})
	t.Run("limits", func(t *testing.T) {
		padded := func(size int) string { return `{"Image":"busybox"` + strings.Repeat(" ", size-19) + `}` }
		e.on(t).dial().expect("POST /v1.41/containers/create", "", padded(4<<20), 201, "Id")
		e.on(t).dial().expect("POST /v1.41/containers/create", chunked, chunk(padded(4<<20+1)), 413, "4 MiB")
		e.on(t).dial().expect("POST /v1.41/containers/create", "Content-Length: 99999999999\r\n", "", 413, "4 MiB")
		e.on(t).dial().expect("GET /_ping", "X: "+strings.Repeat("x", 1<<20-1000)+"\r\n", "", 200, "OK")
		e.on(t).dial().expect("GET /_ping", "X: "+strings.Repeat("x", 1<<20)+"\r\n", "", 431, "1 MiB")
		w := e.on(t).dial()
		fmt.Fprint(w, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
		if got := readAll(t, w.reader); !strings.HasPrefix(got, "HTTP/1.1 505") {
			t.Errorf("the HTTP/2 preface got %q", got)
		}
		if got := readAll(t, slowClient.reader); !strings.HasPrefix(got, "HTTP/1.1 408") {
			t.Errorf("a slow head got %q", got)
		}
	})
	t.Run("a form is no query", func(t *testing.T) {
		e.on(t).prints(`echo hi >f; tar czf f.tgz f
			curl -sS --unix-socket ${DOCKER_HOST#unix://} -H 'Expect: 100-continue' -XPUT --data-binary @f.tgz 'http://docker/containers/idle/archive?path=/tmp'
			docker exec idle cat /tmp/f`, "hi")
		e.on(t).expect("PUT /containers/idle/archive?path=/tmp", "path=/etc", 400, "not a whole tar")
	})
	t.Run("quiet streams", func(t *testing.T) {
		time.Sleep(time.Until(quietSince.Add(relay.HeadTimeout + time.Second)))
		idleClient.expect("POST /v1.41/containers/idle/exec", "", `{"Cmd":["true"]}`, 201, "Id")
		e.on(t).run("echo awake | docker attach idle")
		for want, stream := range quiet {
			if line, err := bufio.NewReader(stream).ReadString('\n'); !strings.Contains(line, want) {
				t.Errorf("got %q, %v; want %q", line, err, want)
			}
		}
	})
}

// mockDaemon serves at a path until stop is called.
func mockDaemon(t testing.TB, socket string, handler http.HandlerFunc) (stop func() error) {
	t.Helper()
	listener, err := net.Listen("unix", socket)
	require.NoError(t, err)
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Close() })
	return server.Close
}

func TestRelayOfFaults(t *testing.T) {
	socket := filepath.Join(shortDir(t), "daemon.sock")
	var streams, dials, kills atomic.Int32
	handler := func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Api-Version", "1.99")
		switch filepath.Base(r.URL.Path) {
		case "events", "export":
			fmt.Fprint(w, "first")
			_ = http.NewResponseController(w).Flush()
			if strings.HasSuffix(r.URL.Path, "export") {
				panic(http.ErrAbortHandler)
			}
			streams.Add(1)
			<-r.Context().Done()
			streams.Add(-1)
		case "json":
			fmt.Fprint(w, `{"Id":"c"}`)
		case "kill":
			kills.Add(1)
			panic(http.ErrAbortHandler)
		case "version":
			fmt.Fprint(w, `{"ApiVersion":"1.99","MinAPIVersion":"1.44"}`)
		default:
			fmt.Fprint(w, r.URL.Path, r.Header)
		}
	}
	e := startProxy(t, socket, loadPolicy(t, "fork", ""), func(c *proxy.Config) {
		c.Dial = func(ctx context.Context) (net.Conn, error) { dials.Add(1); return dialer(socket)(ctx) }
	})
	w := e.dial()
	if w.expect("GET /v1.41/plugins", "", "", 403, ""); dials.Load() != 0 {
		t.Error("a refused request dialled the daemon")
	}
	w.expect("GET /v1.41/info", "", "", 502, `{"message":"the Docker daemon did not answer: dial unix`)

	stop := mockDaemon(t, socket, handler)
	dials.Store(0)
	w.expect("GET /info", "Upgrade: h2c\r\nX-Other: 1\r\nUser-Agent: a\r\n", "", 200, "/v1.57/infomap[User-Agent:[a]]")
	w.expect("GET /version", "", "", 200, `{"ApiVersion":"1.57","MinAPIVersion":"1.44"}`)
	if ping := w.open("HEAD /_ping", "", ""); ping.Body.Close() != nil || ping.Header.Get("Api-Version") != "1.57" || dials.Load() != 1 {
		t.Errorf("got %v after %d dials, want 1.57 after 1", ping.Header, dials.Load())
	}
	for _, request := range []string{"GET /v1.41/info", "POST /v1.41/containers/c/start"} {
		require.NoError(t, stop())
		stop = mockDaemon(t, socket, handler)
		w.expect(request, "", "", 200, "")
	}
	if w.expect("POST /v1.41/containers/c/kill", "", "", 502, ""); kills.Load() != 1 {
		t.Errorf("a change was sent %d times", kills.Load())
	}
	_, cut := w.stream("GET /v1.41/containers/c/export", "", "")
	if _, err := io.ReadAll(cut); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a download that broke off ended in %v", err)
	}

	e.audit.mu.Lock()
	e.audit.err = errors.New("disk full")
	e.audit.mu.Unlock()
	e.expect("POST /containers/c/kill", "", 500, "disk full")
	if e.expect("GET /info", "", 200); kills.Load() != 1 {
		t.Error("a change went through without its record")
	}

	for _, end := range []func(*wire) error{(*wire).Close, func(*wire) error { return e.server.Close() }} {
		w := e.dial()
		w.stream("GET /v1.41/events", "", "")
		eventually(t, "the stream opens", func() bool { return streams.Load() == 1 })
		require.NoError(t, end(w))
		eventually(t, "the daemon sees the stream end", func() bool { return streams.Load() == 0 })
	}
}

func TestRecoveryAfterTheDaemonIsKilled(t *testing.T) {
	socket := filepath.Join(shortDir(t), "daemon.sock")
	w := startProxy(t, socket, loadPolicy(t, "fork", "")).dial()
	w.expect("GET /v1.41/info", "", "", 502, `{"message":`) // The first request is due within HeadTimeout, and dockerd can take longer to start.
	for _, life := range []string{"first", "second"} {
		t.Run(life, func(t *testing.T) { // The daemon is killed at its end.
			require.NoError(t, os.Symlink(testhost.Dockerd(t), socket))
			w.expect("POST /volumes/create", "", "{}", 201, "Mountpoint")
		})
		w.expect("GET /v1.41/info", "", "", 502, `{"message":`)
		require.NoError(t, os.Remove(socket))
	}
}

func TestCallersAndTheirLimits(t *testing.T) {
	socket := filepath.Join(shortDir(t), "daemon.sock")
	mockDaemon(t, socket, func(http.ResponseWriter, *http.Request) {})
	rules, limits := loadPolicy(t, "read-only", ""), &proxy.Limits{Connections: 1, Rate: 1}
	as := func(caller proxy.Caller, err error) *endpoint {
		return startProxy(t, socket, rules, func(c *proxy.Config) {
			c.Limits, c.Identify = limits, func(net.Conn) (proxy.Caller, error) { return caller, err }
		})
	}
	as(proxy.Caller{}, errors.New("who are you")).expect("GET /_ping", "", 403, "who are you")
	as(proxy.Caller{UID: 1, Via: "tcp"}, nil).dial().expect("GET /_ping", "Origin: http://page.example\r\n", "", 403, "[browser]")

	ann := as(proxy.Caller{Tenant: "ann"}, nil)
	first := ann.dial()
	first.expect("GET /_ping", "", "", 200, "")
	as(proxy.Caller{Tenant: "ann"}, nil).expect("GET /_ping", "", 429, "1 open connections")
	eventually(t, "the rate limit", func() bool {
		status, reply := first.stream("GET /_ping", "", "")
		return strings.Contains(readAll(t, reply), "1 requests a second") && status == 429
	})
	as(proxy.Caller{Tenant: "bob"}, nil).expect("GET /_ping", "", 200)
	first.Close()
	eventually(t, "ann may call again", func() bool { status, _ := ann.call("GET /_ping", ""); return status == 200 })
}
