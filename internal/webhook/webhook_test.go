package webhook

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAMessageArrivesAsTextAfterAFailure(t *testing.T) {
	var posts atomic.Int32
	got := make(chan map[string]string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body map[string]string
		if posts.Add(1) == 1 || json.NewDecoder(r.Body).Decode(&body) != nil {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		got <- body
	}))
	defer server.Close()
	delivered := make(chan struct{})
	Start(t.Context(), URL(server.URL), "host").Send("``` <!channel> @all &lt; https://example.com \x1b\u202e"+strings.Repeat("é", 5000), func() { close(delivered) })
	<-delivered
	quoted, ok := strings.CutPrefix((<-got)["text"], "Bulkhead on host\n```\n")
	require.True(t, ok)
	require.NotRegexp(t, "[`<>@&\x1b\u202e]|://", strings.TrimSuffix(quoted, "\n```"))
	require.Less(t, len([]rune(quoted)), 1900)
}

func TestNoErrorQuotesTheURL(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	server.Close()
	err := Start(t.Context(), URL(server.URL+"/token"), "host").post(t.Context(), nil)
	require.ErrorContains(t, err, "refused")
	require.NotContains(t, err.Error(), "token")
	require.NotContains(t, new(URL).UnmarshalText([]byte("chat.example.com/token")).Error(), "token")
}
