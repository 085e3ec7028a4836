package inside

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Docker reads one message, answers in plain text and hangs up.
func TestOnlySuccessConnectsAContainer(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.Mkdir("libnetwork", 0o700))
	dockerd, err := net.Listen("unix", filepath.Join("libnetwork", "controller.sock"))
	require.NoError(t, err)
	defer dockerd.Close()
	for _, answer := range []string{"success", "no sandbox present for web", ""} {
		received := make(chan string, 1)
		go func() {
			defer close(received)
			if conn, err := dockerd.Accept(); err == nil {
				defer conn.Close()
				message := make([]byte, 1280)
				n, _ := conn.Read(message)
				received <- string(message[:n])
				_, _ = conn.Write([]byte(answer))
			}
		}()
		err := announceNetwork([]string{"-exec-root=.", "web", "controller"}, strings.NewReader(`{"pid": 7}`))
		if (err == nil) != (answer == "success") || err != nil && !strings.HasSuffix(err.Error(), answer) {
			t.Fatalf("answer %q: got %v", answer, err)
		}
		if got := <-received; got != `{"ContainerID":"web","Key":"/proc/7/ns/net"}`+"\n" {
			t.Errorf("sent %q", got)
		}
	}
}
