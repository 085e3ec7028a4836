package proxy_test

import (
	"archive/tar"
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func (c *command) checkPeakMemory(what string, limitMiB int) {
	c.t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.Process.Pid))
	require.NoError(c.t, err)
	peakKiB, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	require.NoError(c.t, err)
	if c.t.Logf("%s: %d MiB at most", what, peakKiB>>10); peakKiB>>10 >= limitMiB {
		c.t.Errorf("the limit is %d MiB", limitMiB)
	}
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) { clear(p); return len(p), nil }

// The daemon is a mock, so that gigabytes need no disk.
func TestLongStreamsTakeLittleMemory(t *testing.T) {
	const size = 4 << 30
	socket := filepath.Join(shortDir(t), "daemon.sock")
	happened := make(chan struct{})
	const owned = `{"bulkhead.owner":"ann"}`
	copyAll := func(to io.Writer, from io.Reader) int64 {
		n, _ := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, 256<<10)) // The count shows a failure.
		return n
	}
	mockDaemon(t, socket, func(w http.ResponseWriter, r *http.Request) {
		switch filepath.Base(r.URL.Path) {
		case "json":
			fmt.Fprint(w, `{"Id":"c","Config":{"Labels":`+owned+`}}`)
		case "volumes":
			fmt.Fprint(w, "{}")
		case "export":
			copyAll(w, io.LimitReader(zeros{}, size))
		case "archive":
			fmt.Fprint(w, copyAll(io.Discard, r.Body))
		case "events":
			_ = http.NewResponseController(w).Flush()
			<-happened
			fmt.Fprint(w, strings.Repeat(`{"Type":"container","Actor":{"Attributes":`+owned+"}}\n", 20))
		}
	})
	c := startCommand(t, nil, "--upstream", socket, "--tenant", "ann", "--allow-host-access", "--trust-copies")

	if _, export := c.dial().stream("GET /v1.41/containers/c/export", "", ""); copyAll(io.Discard, export) != size {
		t.Error("the export was cut short")
	}
	w := c.dial()
	fmt.Fprint(w, "PUT /v1.41/containers/c/archive?path=/ HTTP/1.1\r\n"+chunked+"\r\n")
	archive := tar.NewWriter(httputil.NewChunkedWriter(w))
	require.NoError(t, archive.WriteHeader(&tar.Header{Name: "big", Size: size}))
	copyAll(archive, io.LimitReader(zeros{}, size))
	require.NoError(t, archive.Close())
	fmt.Fprint(w, "0\r\n\r\n")
	if got := readAll(t, w.reader); !strings.Contains(got, strconv.Itoa(size+3*512)) {
		t.Errorf("the upload got %q", got)
	}
	c.checkPeakMemory("4 GiB each way", 60)

	var streams []io.Reader
	for range 1000 {
		_, stream := c.dial().stream("GET /v1.41/events", "", "")
		streams = append(streams, stream)
	}
	close(happened)
	for _, stream := range streams {
		if line, err := bufio.NewReader(stream).ReadString('\n'); !strings.Contains(line, "container") {
			t.Fatalf("got %q, %v", line, err)
		}
	}
	c.checkPeakMemory("1,000 event streams", 150)
}
