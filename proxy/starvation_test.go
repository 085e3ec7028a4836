package proxy_test

import (
	"errors"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"bulkhead/proxy"
	"bulkhead/proxy/relay"
)

// frozenDaemon answers nothing. It tells when a request arrives, and when its connection is closed.
func frozenDaemon(t *testing.T) (socket string, arrived, closed chan struct{}) {
	t.Helper()
	socket, arrived, closed = filepath.Join(shortDir(t), "frozen.sock"), make(chan struct{}, 16), make(chan struct{}, 16)
	mockDaemon(t, socket, func(_ http.ResponseWriter, r *http.Request) {
		arrived <- struct{}{}
		<-r.Context().Done()
		closed <- struct{}{}
	})
	return socket, arrived, closed
}

func await(t *testing.T, event <-chan struct{}, what string) {
	t.Helper()
	select {
	case <-event:
	case <-time.After(patience):
		t.Fatal(what)
	}
}

func TestFrozenDaemonHoldsUpNoOtherSocket(t *testing.T) {
	socket, arrived, closed := frozenDaemon(t)
	frozen := startProxy(t, socket, loadPolicy(t, "none", `allow if input.target.name != "vault"`))
	large := `{"Cmd": ["true"], "Env": ["A=` + strings.Repeat("x", relay.LargeRequest) + `"]}`
	var clients []net.Conn
	for range 3 {
		conn, err := net.Dial("unix", frozen.socket)
		require.NoError(t, err)
		clients = append(clients, conn)
		_, err = io.WriteString(conn, "POST /v1.41/containers/web/exec HTTP/1.1\r\nHost: d\r\nContent-Type: application/json\r\nContent-Length: "+
			strconv.Itoa(len(large))+"\r\n\r\n"+large)
		require.NoError(t, err)
		await(t, arrived, "a large request waits for those before it")
	}

	status, _ := startProxy(t, socket, loadPolicy(t, "none", "")).call("POST /containers/web/exec", large)
	require.Equal(t, http.StatusForbidden, status, "it was judged")

	for _, conn := range clients {
		conn.Close()
	}
	for range clients {
		await(t, closed, "a lookup outlasts its client")
	}
}

func TestCallsToTheDaemonHaveADeadline(t *testing.T) {
	socket, _, _ := frozenDaemon(t)
	upstream := relay.NewUpstream(t.Context(), dialer(socket))
	defer upstream.Close()
	_, err := upstream.Send(&relay.Message{Method: http.MethodPost, Target: "/volumes/prune", Limit: 10 * time.Millisecond}) //nolint:bodyclose // There is none.
	require.ErrorContains(t, err, "over the limit of 10ms")
}

func TestRefusedConnectionsAreNotKept(t *testing.T) {
	var full atomic.Bool
	e := startProxy(t, "/nowhere", loadPolicy(t, "none", ""), func(c *proxy.Config) {
		c.Limits = &proxy.Limits{Admit: func(proxy.Caller) (func(), error) {
			if full.Load() {
				return nil, errors.New("no share left")
			}
			return func() {}, nil
		}}
	})
	status, _ := e.call("GET /info", "")
	require.Equal(t, http.StatusForbidden, status)
	full.Store(true)
	status, reply := e.call("GET /info", "")
	require.Equal(t, http.StatusTooManyRequests, status)
	require.Contains(t, reply, "no share left")

	// Of idle ones, all but a few get their answer unasked.
	const flood, kept = 200, 128
	answered := make(chan struct{}, flood)
	for range flood {
		conn, err := net.Dial("unix", e.socket)
		require.NoError(t, err)
		defer conn.Close()
		go func() {
			if reply, _ := io.ReadAll(conn); strings.Contains(string(reply), "no share left") {
				answered <- struct{}{}
			}
		}()
	}
	for range flood - kept {
		await(t, answered, "refused connections are kept open")
	}
}
