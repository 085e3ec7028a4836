//go:build linux

package e2e

import (
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"time"

	"bulkhead/internal/testhost/internet"
	"bulkhead/internal/testhost/mockmodel"
)

// internet serves ports 80 and 443 out there, and lists each request in $WORK/web.log.
// A reply echoes the request's line and authorization, and that to /stream never ends.
// /files is the folder $WORK/files. model.example.com is a mock model, which lists each key and request in $WORK/model.log.
func (h *host) internet(ts *script, _ []string) {
	outside := internet.Start(h.t, ts.MkAbs("."))
	ts.Defer(func() { outside.Stop(h.t) })
	ts.Setenv("OUTSIDE", "ip netns exec internet")
	seen, err := os.Create(ts.MkAbs("web.log"))
	ts.Check(err)
	files := http.StripPrefix("/files", http.FileServer(http.Dir(ts.MkAbs("files"))))
	asked, err := os.OpenFile(ts.MkAbs("model.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	ts.Check(err)
	mock := mockmodel.Handler(func(key string, body []byte) { fmt.Fprintf(asked, "%s %s\n", key, body) })
	server := &http.Server{
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{outside.Certificate}}, ErrorLog: log.New(io.Discard, "", 0),
		Protocols: new(http.Protocols),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.URL.Path == "/token":
				grantToken(w, r, outside.Certificate)
				return
			case r.Host == "model.example.com":
				mock.ServeHTTP(w, r)
				return
			case strings.HasPrefix(r.URL.Path, "/files/"):
				files.ServeHTTP(w, r)
				return
			}
			// HTTP/2 resets a stream that is answered before its body has come, which curl 7 takes for an error.
			_, _ = io.Copy(io.Discard, r.Body)
			authorization := r.Header.Get("Authorization") + r.Header.Get("X-Api-Key")
			if user, password, ok := r.BasicAuth(); ok {
				authorization += " " + user + ":" + password
			}
			fmt.Fprintln(io.MultiWriter(seen, w), r.Proto, r.Method, r.Host+r.RequestURI, authorization)
			for r.URL.Path == "/stream" && http.NewResponseController(w).Flush() == nil && r.Context().Err() == nil {
				fmt.Fprintln(w, "tick")
				time.Sleep(100 * time.Millisecond)
			}
		}),
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.TLSConfig.NextProtos = []string{"h2", "http/1.1"}
	plain, secure := outside.Listen(h.t, "80"), tls.NewListener(outside.Listen(h.t, "443"), server.TLSConfig)
	go func() { _ = server.Serve(plain) }() // They end with Close.
	go func() { _ = server.Serve(secure) }()
	ts.Defer(func() { server.Close(); seen.Close(); asked.Close() })
}

// grantToken is the token server of a docker-registry. Anyone may pull from
// public/, and operator:registry-password may do anything.
func grantToken(w http.ResponseWriter, r *http.Request, signer tls.Certificate) {
	if r.Method != http.MethodGet {
		http.NotFound(w, r) // Clients then ask with GET.
		return
	}
	type access struct {
		Type    string   `json:"type"`
		Name    string   `json:"name"`
		Actions []string `json:"actions"`
	}
	granted := []access{}
	user, password, _ := r.BasicAuth()
	for _, scope := range r.URL.Query()["scope"] {
		if parts := strings.Split(scope, ":"); user+":"+password == "operator:registry-password" {
			granted = append(granted, access{parts[0], parts[1], strings.Split(parts[2], ",")})
		} else if strings.HasPrefix(parts[1], "public/") {
			granted = append(granted, access{parts[0], parts[1], []string{"pull"}})
		}
	}
	list, _ := json.Marshal(granted) // Strings always encode.
	encode := base64.RawURLEncoding.EncodeToString
	token := encode(fmt.Appendf(nil, `{"alg":"ES256","x5c":[%q]}`, base64.StdEncoding.EncodeToString(signer.Certificate[0]))) + "." +
		encode(fmt.Appendf(nil, `{"iss":"stand-in","aud":"registry","exp":%d,"access":%s}`, time.Now().Add(time.Hour).Unix(), list))
	digest := sha256.Sum256([]byte(token))
	first, second, err := ecdsa.Sign(rand.Reader, signer.PrivateKey.(*ecdsa.PrivateKey), digest[:])
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	fmt.Fprintf(w, `{"token":"%s.%s"}`, token, encode(append(first.FillBytes(make([]byte, 32)), second.FillBytes(make([]byte, 32))...)))
}
