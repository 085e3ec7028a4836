package caller

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"bulkhead/internal/testhost"
)

func TestMain(m *testing.M) { testhost.Main(m) }

// client connects, and stays until its input ends.
const client = `import socket, sys
s = socket.socket(socket.AF_UNIX)
s.connect(sys.argv[1])
sys.stdin.read()`

func identify(t *testing.T, script string, endFirst bool) Identity {
	t.Helper()
	dir := t.TempDir()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	listener, err := net.Listen("unix", filepath.Join(dir, "s"))
	check(err)
	defer listener.Close()
	check(os.WriteFile(filepath.Join(dir, script), []byte(client), 0o600))
	cmd := exec.Command("/usr/bin/python3", "-S", filepath.Join(dir, script), listener.Addr().String())
	input, err := cmd.StdinPipe()
	check(err)
	check(cmd.Start())
	conn, err := listener.Accept()
	check(err)
	defer conn.Close()
	end := func() {
		input.Close()
		check(cmd.Wait())
	}
	if endFirst {
		end()
	} else {
		defer end()
	}
	identity, err := Identify(conn, Signs{Programs: []string{"gemini"}})
	check(err)
	return identity
}

func TestIdentify(t *testing.T) {
	for _, c := range []struct {
		script   string
		endFirst bool
		want     string
	}{
		{"report.py", false, ""},
		{"gemini.py", false, "program gemini"},
		{"report.py", true, Unreadable},
	} {
		if got := identify(t, c.script, c.endFirst); got.AgentBy != c.want || got.Agent != (c.want != "") {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}
