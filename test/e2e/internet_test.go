//go:build linux

package e2e

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"time"

	"bulkhead/internal/testhost/internet"
)

// internet serves ports 80 and 443 out there, and lists each request in $WORK/web.log.
// A reply echoes the request's line and authorization, and that to /stream never ends.
func (h *host) internet(ts *script, _ []string) {
	outside := internet.Start(h.t, ts.MkAbs("."))
	ts.Defer(func() { outside.Stop(h.t) })
	ts.Setenv("OUTSIDE", "ip netns exec internet")
	seen, err := os.Create(ts.MkAbs("web.log"))
	ts.Check(err)
	server := &http.Server{
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{outside.Certificate}}, ErrorLog: log.New(io.Discard, "", 0),
		Protocols: new(http.Protocols),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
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
	ts.Defer(func() { server.Close(); seen.Close() })
}
