package proxy_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/testcontainers/testcontainers-go"
	tcexec "github.com/testcontainers/testcontainers-go/exec"
	tcnetwork "github.com/testcontainers/testcontainers-go/network"
	"github.com/testcontainers/testcontainers-go/wait"

	"bulkhead/internal/testhost"
)

const sessionVariable = "BULKHEAD_TEST_SESSION"

var reaperImage = testcontainers.ReaperDefaultImage //nolint:staticcheck // Its replacement is internal.

// TestTestcontainers runs its session in a process of its own, since the reaper acts when that has gone.
func TestTestcontainers(t *testing.T) {
	if os.Getenv(sessionVariable) != "" {
		testcontainersSession(t)
		return
	}
	root := &endpoint{t: t, socket: testhost.Dockerd(t)}
	root.run(`echo 'FROM scratch
		COPY reaper /
		LABEL org.testcontainers.ryuk=true
		CMD ["/reaper"]' >Dockerfile; docker build -t `+reaperImage+` -f Dockerfile `+
		filepath.Dir(buildStatic(t, "./testdata/reaper")), classic)
	reaped := func() bool {
		return root.run("docker ps -aq; docker volume ls -q; docker network ls -q -f label=org.testcontainers") == ""
	}
	for _, e := range []*endpoint{root, startCommand(t, nil, "--upstream", root.socket).endpoint} {
		e.run(os.Args[0]+" -test.run '^TestTestcontainers$'", sessionVariable+"=1")
		eventually(t, "the reaper removes the Go session's objects", reaped)
		// Through the proxy it asks for a privileged reaper, as the Java and .NET libraries do by default.
		settings := fmt.Sprintf("TMPDIR=$PWD TESTCONTAINERS_RYUK_PRIVILEGED=%t RYUK_CONTAINER_IMAGE=%s ", e != root, reaperImage)
		e.prints(settings+node(t, "testcontainers.js"), "page page")
		eventually(t, "the reaper removes the Node session's objects", reaped)
	}
}

func testcontainersSession(t *testing.T) {
	ctx := t.Context()
	network, err := tcnetwork.New(ctx)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile("Dockerfile", []byte("FROM busybox\nRUN mkdir /www\nEXPOSE 80\nCMD httpd -f -h /www"), 0o600))
	web, err := testcontainers.Run(ctx, "",
		testcontainers.WithDockerfile(testcontainers.FromDockerfile{Context: "."}),
		testcontainers.WithExposedPorts("80/tcp"),
		testcontainers.WithFiles(testcontainers.ContainerFile{Reader: strings.NewReader("page"), ContainerFilePath: "/www/index.html", FileMode: 0o644}),
		testcontainers.WithMounts(testcontainers.VolumeMount("session", "/data")),
		testcontainers.WithWaitStrategy(wait.ForListeningPort("80/tcp")),
		tcnetwork.WithNetwork([]string{"web"}, network))
	require.NoError(t, err)
	address, err := web.PortEndpoint(ctx, "80/tcp", "http")
	require.NoError(t, err)
	response, err := http.Get(address)
	require.NoError(t, err)
	defer response.Body.Close()

	client, err := testcontainers.Run(ctx, "busybox", testcontainers.WithCmd("sh", "-c", "echo ready; sleep 600"),
		testcontainers.WithWaitStrategy(wait.ForLog("ready")), tcnetwork.WithNetwork(nil, network))
	require.NoError(t, err)
	_, output, err := client.Exec(ctx, []string{"wget", "-qO-", "web"}, tcexec.Multiplexed())
	require.NoError(t, err)
	if got := readAll(t, io.MultiReader(response.Body, output)); got != "pagepage" {
		t.Errorf("got %q", got)
	}
}
