package main

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"bulkhead/bench/internal/measure"
)

// head follows a request's target.
const head = " HTTP/1.1\r\nHost: api.moby.localhost\r\nUser-Agent: Docker-Client/29.5.0 (linux)\r\n"

const readSize = 256 << 10

type client struct {
	net.Conn
	reader *bufio.Reader
	body   bytes.Buffer
	// isPeer lets a reply have any body, since another proxy may edit it.
	isPeer bool
}

func dial(socket string) (*client, error) {
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return nil, err
	}
	return &client{Conn: conn, reader: bufio.NewReaderSize(conn, readSize), isPeer: socket == *peer}, conn.SetDeadline(time.Now().Add(time.Minute))
}

func (c *client) send(request []byte) (*http.Response, error) {
	if len(request) > 0 {
		if _, err := c.Write(request); err != nil {
			return nil, err
		}
	}
	return http.ReadResponse(c.reader, nil)
}

// expect fails unless the reply is the right one to the byte.
func (c *client) expect(request []byte, status int, want string) error {
	response, err := c.send(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	c.body.Reset()
	if _, err := c.body.ReadFrom(response.Body); err != nil {
		return err
	}
	if response.StatusCode != status || !c.isPeer && string(c.body.Bytes()) != want { //nolint:staticcheck // This form makes no copy.
		return fmt.Errorf("%.100q\n got %d %.600s\nwant %d %.600s", request, response.StatusCode, &c.body, status, want)
	}
	return nil
}

// A call makes one request. No two calls of a run have the same job.
type call func(c *client, job int) error

var jobs atomic.Int64

func nextJob() int { return int(jobs.Add(1)) }

func ping(c *client, _ int) error {
	return c.expect([]byte("GET /_ping"+head+"\r\n"), http.StatusOK, "OK")
}

// list filters by a new name each time.
func list(target string, want func(variant int) string) call {
	var wanted [variants]string
	for n := range wanted {
		wanted[n] = want(n)
	}
	before, after := url.QueryEscape(`{"name":{"variant-`), url.QueryEscape(`":true}}`)
	return func(c *client, job int) error {
		request := fmt.Appendf(nil, "GET /v1.41%sfilters=%s%d-%d%s%s\r\n", target, before, job%variants, job, after, head)
		return c.expect(request, http.StatusOK, wanted[job%variants])
	}
}

func containers(owner string, redacted bool) call {
	return list("/containers/json?all=1&", func(n int) string {
		if redacted {
			return strings.ReplaceAll(containerList(n, owner), " serve", " <redacted>")
		}
		return containerList(n, owner)
	})
}

func volumes(filtered bool) call {
	return list("/volumes?", func(n int) string {
		whole, shown := volumeList(n)
		if filtered {
			return shown
		}
		return whole
	})
}

// create has a new name, command, environment and label each time. Its image and memory limit
// recur, unless it is to be unique: then so is its limit, and it names a host port.
func create(owned, unique bool) call {
	return func(c *client, job int) error {
		name, port, memory := "job-"+strconv.Itoa(job), "", (1+job/images%8)<<28
		if unique {
			port, memory = strconv.Itoa(10000+job%50000), 1<<28+job
		}
		body := fmt.Appendf(make([]byte, 0, 2048), createBody, job, job%images, port, memory)
		request := fmt.Appendf(make([]byte, 0, 2048), "POST /v1.41/containers/create?name=%s%sContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
			name, head, len(body), body)
		return c.expect(request, http.StatusCreated, created(name, owned))
	}
}

// repeat calls for one round's time on a new connection, and returns the microseconds that each call took.
func repeat(socket string, do call) (took []float64, _ error) {
	c, err := dial(socket)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	for began, end := time.Now(), time.Now().Add(*roundTime); began.Before(end); {
		if err := do(c, nextJob()); err != nil {
			return nil, fmt.Errorf("%s: %w", socket, err)
		}
		now := time.Now()
		took, began = append(took, now.Sub(began).Seconds()*1e6), now
	}
	return took, nil
}

func latency(socket string, do call) measure.Contender {
	return func(int) (float64, error) {
		took, err := repeat(socket, do)
		if err != nil {
			return 0, err
		}
		return measure.Median(took), nil
	}
}

// throughput is in requests a second.
func throughput(socket string, do call) measure.Contender {
	return func(int) (float64, error) {
		var clients sync.WaitGroup
		var calls atomic.Int64
		var failures [32]error
		began := time.Now()
		for i := range failures {
			clients.Go(func() {
				took, err := repeat(socket, do)
				failures[i] = err
				calls.Add(int64(len(took)))
			})
		}
		clients.Wait()
		return float64(calls.Load()) / time.Since(began).Seconds(), cmp.Or(failures[:]...)
	}
}
