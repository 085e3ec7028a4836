package proxy_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/bcrypt"

	"bulkhead/internal/testhost"
	"bulkhead/proxy"
	"bulkhead/proxy/tenant"
)

func testdata(t *testing.T, name string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("testdata", name))
	require.NoError(t, err)
	return path
}

// node is the command that runs a script with the npm packages of scripts/deps.sh.
func node(t *testing.T, script string) string {
	t.Helper()
	return "NODE_PATH=" + testdata(t, "../../.cache/npm/node_modules") + " " + testhost.Tool(t, "node") + " " + testdata(t, script)
}

// versions returns the newest build of a program, and the distribution's if that is another.
func versions(t *testing.T, name string) []string {
	t.Helper()
	newest, old := testhost.Tool(t, name), "/usr/bin/"+name
	if _, err := os.Stat(old); err != nil || old == newest {
		return []string{newest}
	}
	return []string{newest, old}
}

// startRegistry runs a registry for the user ann with the password hunter2, and returns its address.
func startRegistry(t *testing.T) string {
	t.Helper()
	const address = "127.0.0.1:5000"
	dir := t.TempDir()
	hash, err := bcrypt.GenerateFromPassword([]byte("hunter2"), bcrypt.MinCost)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "users"), append([]byte("ann:"), hash...), 0o600))
	config := `{version: 0.1, storage: {filesystem: {rootdirectory: data}}, http: {addr: "%s"}, auth: {htpasswd: {realm: r, path: users}}}`
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config.yml"), fmt.Appendf(nil, config, address), 0o600))
	cmd := exec.Command(testhost.Tool(t, "docker-registry"), "serve", "config.yml")
	cmd.Dir = dir
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	eventually(t, "the registry listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return address
}

func TestLongClientsGetWhatTheDaemonGives(t *testing.T) {
	direct := &endpoint{t: t, socket: testhost.Dockerd(t)}
	// The scripts copy to containers that have health checks, which on this Docker would be refused.
	trustCopies := func(c *proxy.Config) { c.Tenancy.TrustCopies = true }
	proxied := startProxy(t, direct.socket, loadPolicy(t, "tenant", ""), asTenant("ann", tenant.NewLedger()), trustCopies)
	compare := func(t *testing.T, script string, intended func(string) string, env ...string) {
		want, got := intended(direct.on(t).run(script, env...)), proxied.on(t).run(script, env...)
		if diff := cmp.Diff(strings.Split(want, "\n"), strings.Split(got, "\n")); diff != "" {
			t.Errorf("-direct +proxied:\n%s", diff)
		}
	}
	for _, cli := range versions(t, "docker") {
		t.Run(direct.run(cli+" --version"), func(t *testing.T) {
			compare(t, "bash "+testdata(t, "cli.sh"), strings.Clone, "CLI="+cli)
		})
	}
	for _, compose := range versions(t, "docker-compose") {
		t.Run(direct.run(compose+" --version"), func(t *testing.T) {
			compare(t, "bash "+testdata(t, "compose.sh"), strings.Clone, "COMPOSE="+compose)
		})
	}
	t.Run("the refusal of BuildKit without /grpc reaches the user", func(t *testing.T) {
		proxied.on(t).fails("echo FROM busybox >Dockerfile; DOCKER_BUILDKIT=1 /usr/bin/docker build .", "use docker buildx build")
	})
	for name, version := range map[string]string{"dockerode": "", "dockerode on API 1.25": "v1.25"} {
		t.Run(name, func(t *testing.T) { compare(t, node(t, "dockerode.js"), strings.Clone, "API_VERSION="+version) })
	}
	t.Run("docker-py", func(t *testing.T) {
		refusals := regexp.MustCompile(`(?m)^(cluster \w+|load_image|import_image_from_url): .*$`)
		compare(t, "/usr/bin/python3 -u "+testdata(t, "sdk.py"),
			func(direct string) string { return refusals.ReplaceAllString(direct, "$1: 'denied'") }, "REGISTRY="+startRegistry(t))
	})
}

func TestRegistryThroughTenants(t *testing.T) {
	root := &endpoint{t: t, socket: testhost.Dockerd(t)}
	ann := startProxy(t, root.socket, loadPolicy(t, "tenant", ""), asTenant("ann", tenant.NewLedger()))
	login := "export " + classic + " R=" + startRegistry(t) + "; echo hunter2 | docker login -u ann --password-stdin $R >/dev/null 2>&1\n"
	root.run(login + `for name in base shared; do docker tag busybox $R/$name; docker push $R/$name; done; docker rmi $R/base $R/shared`)

	ann.run(login + `docker pull $R/shared; docker pull $R/shared; echo FROM $R/base | docker build --pull -t mine -; docker run --rm mine true`)
	ann.fails(login+`echo FROM $R/absent | docker build -`, "absent")
	before := root.run(login + `echo 'FROM busybox
		ENV NEW=1' | docker build -q -t $R/shared - >/dev/null 2>&1; docker push -q $R/shared >/dev/null
		docker tag busybox $R/shared; docker inspect -f '{{.Id}}' $R/shared`)
	ann.fails(login+`docker pull $R/shared`, "[shared-image]")
	ann.fails(login+`echo FROM $R/shared | docker build --pull -`, "[shared-image]")
	root.prints(login+`docker inspect -f '{{.Id}}' $R/shared`, before)

	if log := fmt.Sprint(ann.audit.all()); strings.Contains(log, "hunter2") || !strings.Contains(log, "SystemAuth") {
		t.Errorf("the log should have the login, without its password: %s", log)
	}
}
