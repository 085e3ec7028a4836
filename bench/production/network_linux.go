package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"bulkhead/bench/internal/measure"
)

// roles are what this program is in a container, and in the namespace that plays the outside.
var roles = map[string]func(args []string) error{"serve": serve, "load": load}

var page = bytes.Repeat([]byte("teapot\n"), 600)

func serve([]string) error {
	server := http.Server{Addr: ":80", ReadHeaderTimeout: time.Minute}
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(page) })
	return server.ListenAndServe()
}

// load takes a URL and "keep" or "close", and prints the requests per second of 8 clients.
func load(args []string) error {
	if len(args) != 2 {
		return errors.New("usage: load URL keep|close")
	}
	var failures [8]error
	client := http.Client{Timeout: time.Minute, Transport: &http.Transport{MaxIdleConnsPerHost: len(failures), DisableKeepAlives: args[1] == "close"}}
	var clients sync.WaitGroup
	var served atomic.Int64
	began := time.Now()
	for i := range failures {
		clients.Go(func() {
			for ; failures[i] == nil && time.Since(began) < 300*time.Millisecond; served.Add(1) {
				failures[i] = fetch(&client, args[0])
			}
		})
	}
	clients.Wait()
	fmt.Println(float64(served.Load()) / time.Since(began).Seconds())
	return cmp.Or(failures[:]...)
}

func fetch(client *http.Client, url string) error {
	response, err := client.Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && !bytes.Equal(body, page) {
		return fmt.Errorf("%s answered %s: %.100q", url, response.Status, body)
	}
	return err
}

func (e *engine) url() string { return "http://" + hostAddress + ":" + e.port }

func (p pair) network() error {
	err := p.each(func(e *engine) error {
		return e.shell(`
			docker run --detach --name web --publish "$1:80" web /bench serve
			ip netns exec outside curl --silent --show-error --retry 10 --retry-all-errors "$2"`, e.port, e.url())
	})
	if err != nil {
		return err
	}
	row := func(work, connections string) error {
		return p.compare(work, "req/s", measure.Target{AtLeast: 0.9}, 2**rounds, func(e *engine) (float64, error) {
			rate, err := measure.Output("ip", "netns", "exec", "outside", os.Getenv("HOME")+"/bench", "load", e.url(), connections)
			if err != nil {
				return 0, err
			}
			return strconv.ParseFloat(rate, 64)
		})
	}
	return errors.Join(
		row("HTTP through a published port", "keep"),
		row("the same, a connection per request", "close"),
		p.each(func(e *engine) error { return e.shell(`docker rm --force web`) }),
	)
}
