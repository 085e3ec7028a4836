package api

import (
	"bytes"
	"context"
	"io"
	"net"
	"testing"

	"github.com/hashicorp/yamux"

	"bulkhead/internal/caller"

	"bulkhead/internal/fault"
)

func serveEcho(t *testing.T) (client net.Conn) {
	t.Helper()
	client, server := net.Pipe()
	go func() {
		_ = Serve(t.Context(), server, caller.Signs{}, func(_ context.Context, call *Call) (any, *fault.Error) {
			_, _ = io.Copy(call.Stdout, call.Stdin)
			return Exit{Code: 3}, nil
		})
	}()
	return client
}

func TestAPingEndsTheSession(t *testing.T) {
	session, err := yamux.Client(serveEcho(t), sessionConfig())
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	if _, err := session.Ping(); err == nil {
		t.Error("the ping was answered")
	}
}

func TestDataThatLooksLikePingsPasses(t *testing.T) {
	input := bytes.Repeat([]byte{0, framePing, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0}, 100_000)
	var output bytes.Buffer
	exit, err := TermConnect.Call(t.Context(), serveEcho(t), TermParams{}, Attachments{Stdin: bytes.NewReader(input), Stdout: &output})
	if err != nil || exit.Code != 3 || !bytes.Equal(output.Bytes(), input) {
		t.Errorf("got %+v, %v and %d of %d bytes", exit, err, output.Len(), len(input))
	}
}
