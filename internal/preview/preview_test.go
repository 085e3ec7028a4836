package preview

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/textproto"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestSite(t *testing.T) {
	for url, want := range map[string]string{
		"": "http://.preview.localhost:8099", "https://*.P.example.net:443/": "https://.p.example.net", "https://*.example.net:8443": "https://.example.net:8443",
		"http://*.example.net": "", "https://example.net": "", "http://*.localhost": "", "https://*.example.net/previews": "", "https://*.a;b.net": "", "*.example.net": "",
	} {
		site, err := Config{"127.0.0.1:8099", url}.Site()
		if require.Equal(t, want == "", err != nil, url); err == nil {
			require.Equal(t, want, site.scheme+"://"+site.domain+site.port)
		}
	}
}

// oneFork is a fork whose port is a server of the test.
type oneFork struct{ net.Addr }

func (oneFork) Admit(context.Context, Link) (string, bool) { return "shop:try", true }

func (f oneFork) Dial(ctx context.Context, _ Link) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", f.String())
}

func TestOnlyATokensOwnPreviewIsServed(t *testing.T) {
	var got http.Header
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		got = r.Header
		w.Header().Set("Link", "<https://elsewhere.test>; rel=preconnect")
		w.WriteHeader(http.StatusEarlyHints)
		for _, name := range []string{"X-Accel-Redirect", "Report-To", "Clear-Site-Data", "X-Own"} {
			w.Header().Set(name, "1")
		}
	}))
	defer app.Close()
	file := t.TempDir() + "/links"
	links, err := OpenLinks(file)
	require.NoError(t, err)
	tokens := map[string]string{}
	link := Link{GUID: "a", Port: 80, Expires: time.Now().Add(time.Hour)}
	for name, l := range map[string]Link{"own": link, "port": {GUID: "a", Port: 81, Expires: link.Expires}, "fork": {GUID: "b", Port: 80, Expires: link.Expires}} {
		tokens[name], err = links.Add(l)
		require.NoError(t, err)
	}
	tokens["expired"], err = links.Add(Link{GUID: "a", Port: 80, Expires: time.Now()})
	require.NoError(t, err)
	links, err = OpenLinks(file)
	require.NoError(t, err)
	site := Site{scheme: "https", domain: ".example.net"}
	server := httptest.NewServer(NewServer(site, links, oneFork{app.Listener.Addr()}))
	defer server.Close()
	get := func(token string) (int, http.Header) {
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got1xxResponse: func(int, textproto.MIMEHeader) error { return net.ErrClosed }})
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, server.URL, nil)
		require.NoError(t, err)
		request.Host = link.label() + "-app.example.net"
		request.Header = http.Header{"Cookie": {"production=1; " + tokenName + "=" + token}, "Authorization": {"Basic YTpi"}, "Cf-Access-Jwt-Assertion": {"1"}, "X-Own": {"1"}}
		response, err := server.Client().Do(request)
		require.NoError(t, err)
		response.Body.Close()
		return response.StatusCode, response.Header
	}

	status, header := get(tokens["own"])
	require.Equal(t, http.StatusOK, status)
	require.Equal(t, []string{"1", "1"}, []string{got.Get("X-Own"), header.Get("X-Own")})
	require.Empty(t, got.Get("Cookie")+got.Get("Authorization")+got.Get("Cf-Access-Jwt-Assertion"))
	require.Empty(t, header.Get("Link")+header.Get("X-Accel-Redirect")+header.Get("Report-To")+header.Get("Clear-Site-Data"))
	for _, name := range []string{"port", "fork", "expired", "none"} {
		status, _ := get(tokens[name])
		require.Equal(t, http.StatusForbidden, status, name)
	}
	count, err := links.Revoke("a", 80)
	require.NoError(t, err)
	status, _ = get(tokens["own"])
	require.Equal(t, []int{1, http.StatusForbidden}, []int{count, status})
}
