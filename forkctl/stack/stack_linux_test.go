package stack

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// faulty stands in for a dockerd that leaves some calls unanswered.
func faulty(t *testing.T, answer http.HandlerFunc) *Stack {
	t.Helper()
	server := httptest.NewServer(answer)
	t.Cleanup(server.Close)
	s, err := New(func(context.Context) (net.Conn, error) { return net.Dial("tcp", server.Listener.Addr().String()) })
	require.NoError(t, err)
	return s
}

func TestStopAllKillsOnlyWhatOutlastsItsPatience(t *testing.T) {
	killed := make(chan string, 2)
	s := faulty(t, func(w http.ResponseWriter, r *http.Request) {
		switch dir, action := path.Split(r.URL.Path); {
		case action == "json":
			_, _ = io.WriteString(w, `[{"Id":"willing"},{"Id":"stubborn"}]`)
		case action == "stop" && path.Base(dir) == "stubborn":
			<-r.Context().Done()
		case action == "kill":
			killed <- path.Base(dir)
		}
	})
	require.NoError(t, s.StopAll(t.Context(), 2*time.Second))
	require.Len(t, killed, 1)
	require.Equal(t, "stubborn", <-killed)
}

func TestWatchingASilentDockerdHoldsUpNoOtherCall(t *testing.T) {
	asked := make(chan struct{})
	noteAsked := sync.OnceFunc(func() { close(asked) })
	s := faulty(t, func(_ http.ResponseWriter, r *http.Request) {
		noteAsked()
		<-r.Context().Done()
	})
	go s.Watch(t.Context(), func() {})
	<-asked
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	_, err := s.List(ctx, false)
	require.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestAListPastTheLimitIsRefused(t *testing.T) {
	list := func(containers int) error {
		s := faulty(t, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "["+strings.Repeat("{},", containers)+"{}]")
		})
		_, err := s.List(t.Context(), true)
		return err
	}
	require.NoError(t, list(1000))
	require.ErrorIs(t, list(maxReplyValues+1), errReplyTooLarge)
}
