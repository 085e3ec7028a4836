package egress

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAPackageMirrorIsOnlyRead(t *testing.T) {
	r := newRig(t, "@packages @registries", "")
	r.serveHTTPS(r.servers, func(w http.ResponseWriter, request *http.Request) {
		fmt.Fprint(w, request.RequestURI, " ", request.Header.Get("Range"), request.Header.Get("Authorization"), request.Header.Get("X-Note"), request.Header.Get("Cookie"))
	})
	// npm escapes the slash of a scoped name, and apt has a dot in the paths of a flat repository.
	for _, url := range []string{"mirror.example.org/@scope%2fname", "mirror.example.org/debian/./Packages", "registry.example.com/v2/"} {
		status, seen := r.fetch(http.MethodGet, "https://"+url, nil, "Range", "bytes=1-", "Authorization", ",own", "X-Note", "data", "Cookie", "data")
		require.Equal(t, http.StatusOK, status, seen)
		_, path, _ := strings.Cut(url, "/")
		require.Equal(t, "/"+path+" bytes=1-,own", seen)
	}
	for _, request := range []string{"PUT /name data", "POST /token data", "GET /name data", "DELETE /name ", "GET /name?_method=PUT "} {
		parts := strings.Split(request, " ")
		var body io.Reader
		if parts[2] != "" {
			body = strings.NewReader(parts[2])
		}
		status, _ := r.fetch(parts[0], "https://mirror.example.org"+parts[1], body)
		require.Equal(t, http.StatusForbidden, status, request)
	}
}

// lateBody is one byte, which follows its request's head after a pause.
type lateBody struct{ sent atomic.Bool }

func (*lateBody) Len() int { return 1 }

func (b *lateBody) Read(p []byte) (int, error) {
	time.Sleep(200 * time.Millisecond)
	b.sent.Store(true)
	return copy(p, "x"), io.EOF
}

func TestARefusalWaitsForAShortBody(t *testing.T) {
	r := newRig(t, "@packages", "")
	r.serveHTTPS(r.servers, func(http.ResponseWriter, *http.Request) {})
	var body lateBody
	reply := r.do(http.MethodPut, "https://mirror.example.org/name", &body)
	defer reply.Body.Close() // This waits for the request's body, so it comes last.
	require.True(t, body.sent.Load(), "the refusal came before the body was sent")
	require.Equal(t, http.StatusForbidden, reply.StatusCode)
}
