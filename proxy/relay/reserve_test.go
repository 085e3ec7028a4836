package relay

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"
)

func TestOnlyLargeRequestsReserveASlot(t *testing.T) {
	post := func(header, body int) string {
		return fmt.Sprintf("POST / HTTP/1.1\r\nX: %s\r\nContent-Length: %d\r\n\r\n%s", strings.Repeat("x", header), body, strings.Repeat("x", body))
	}
	errFull := errors.New("full")
	for name, c := range map[string]struct {
		requests    []string
		full        bool
		wantEntered int
		wantErr     error
	}{
		"many small ones":    {requests: []string{post(1, 40<<10), post(40<<10, 1), post(1, 40<<10)}, full: true},
		"large ones":         {requests: []string{post(1, 1<<20), post(1, 1), post(100<<10, 100<<10)}, wantEntered: 2},
		"no slot for a body": {requests: []string{post(1, 1<<20)}, full: true, wantErr: errFull},
		"no slot for a head": {requests: []string{post(100<<10, 0)}, full: true, wantErr: errFull},
	} {
		near, far := net.Pipe()
		go func() { _, _ = io.WriteString(far, strings.Join(c.requests, "")) }() // A refused one is not read to its end.
		var entered, left int
		client := NewClient(near, func(time.Time) (func(), error) {
			if c.full {
				return nil, errFull
			}
			entered++
			return func() { left++ }, nil
		})
		var err error
		for i := 0; i < len(c.requests) && err == nil; i++ {
			if _, err = client.Next(); err == nil {
				_, err = client.ReadBody(4 << 20)
			}
		}
		if client.Close(); !errors.Is(err, c.wantErr) || entered != c.wantEntered || left != entered {
			t.Errorf("%s: %v; entered %d and left %d", name, err, entered, left)
		}
	}
}
