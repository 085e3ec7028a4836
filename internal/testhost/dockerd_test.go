package testhost_test

import (
	"os/exec"
	"strings"
	"testing"

	"bulkhead/internal/testhost"
)

func TestTwoDockerdsRunContainersApart(t *testing.T) {
	docker := func(socket string, args ...string) string {
		t.Helper()
		out, err := exec.Command(testhost.Tool(t, "docker"), append([]string{"-H", "unix://" + socket}, args...)...).CombinedOutput()
		if err != nil {
			t.Fatalf("docker %v: %v\n%s", args, err, out)
		}
		return strings.TrimSpace(string(out))
	}
	first, second := testhost.Dockerd(t), testhost.Dockerd(t)
	docker(first, "run", "-d", "--name", "left-running", testhost.BusyboxImage, "sleep", "1000")
	if got := docker(second, "run", "--rm", "--user", "nobody", testhost.BusyboxImage, "id", "-u"); got != "65534" {
		t.Errorf("id -u printed %q, want 65534", got)
	}
	if got := docker(second, "ps", "-aq"); got != "" {
		t.Errorf("the second daemon lists containers: %s", got)
	}
}

func TestMain(m *testing.M) { testhost.Main(m) }
