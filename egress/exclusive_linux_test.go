package egress

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/websocket"
)

func (r *rig) dialWebSocket(login string) (*websocket.Conn, error) {
	roots := x509.NewCertPool()
	roots.AddCert(r.fork.Authority.certificate)
	config, err := websocket.NewConfig("wss://api.example.com/socket", "https://api.example.com")
	require.NoError(r, err)
	if login != "" {
		config.Header.Set("Authorization", "Bearer "+login)
	}
	return websocket.NewClient(config, tls.Client(r.connect("api.example.com:443"), &tls.Config{RootCAs: roots, ServerName: "api.example.com"}))
}

func TestAnAgentsKeyIsTheOnlyOneAtItsHost(t *testing.T) {
	r := newRigWithKey(t, "")
	r.serveHTTPS(r.servers, func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path != "/socket" {
			fmt.Fprint(w, request.Header.Get("X-Api-Key") == value, request.Header.Get("Cookie"))
			return
		}
		websocket.Handler(func(conn *websocket.Conn) {
			login := request.Header.Get("Authorization")
			for message := ""; websocket.Message.Receive(conn, &message) == nil; {
				_ = websocket.Message.Send(conn, fmt.Sprint(message, " ", login == "Bearer "+value, " ", login))
			}
		}).ServeHTTP(w, request)
	})
	status, _ := r.fetch(http.MethodPost, "https://api.example.com/", nil, "X-Api-Key", "another")
	require.Equal(t, http.StatusOK, status, "an ordinary scoped credential leaves other keys alone")
	_, err := r.dialWebSocket(reference)
	require.Error(t, err, "and opens no WebSocket")

	unlock := r.lock()
	r.credentials = []Credential{key[0]}
	r.credentials[0].Exclusive = true
	unlock()
	status, text := r.fetch(http.MethodPost, "https://api.example.com/", nil, "X-Api-Key", reference, "Cookie", "session=another")
	require.Equal(t, "200 true", fmt.Sprint(status, " ", text))
	for _, request := range [][]string{
		{"/", "X-Api-Key", "another"}, {"/", "X-Api-Key", reference, "Authorization", "Bearer another"},
		{"/", "Authorization", "Bearer another " + reference}, {"/?KEY=another", "X-Api-Key", reference},
		{"/?upload_id=another", "X-Api-Key", reference}, {"/"}, {"/", "X-Api-Key", ""},
	} {
		status, text := r.fetch(http.MethodPost, "https://api.example.com"+request[0], strings.NewReader("rows"), request[1:]...)
		require.Equal(t, http.StatusForbidden, status, request)
		require.Contains(t, text, "other-key")
	}

	status, _ = r.fetch(http.MethodGet, "https://api.example.com/", nil)
	require.Equal(t, http.StatusOK, status, "a request that sends nothing needs no key")

	for _, login := range []string{"another", ""} {
		_, err = r.dialWebSocket(login)
		require.Error(t, err)
	}
	conn, err := r.dialWebSocket(reference)
	require.NoError(t, err)
	for _, size := range []int{1, 1000, 100_000} { // A frame's length has three forms.
		sent, got := strings.Repeat("x", size), ""
		require.NoError(t, websocket.Message.Send(conn, sent))
		require.NoError(t, websocket.Message.Receive(conn, &got))
		require.Equal(t, sent+" true Bearer "+strings.Repeat("*", len(value)), got)
	}
}
