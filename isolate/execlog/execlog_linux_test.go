package execlog

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"bulkhead/internal/transcript"
)

func TestMain(m *testing.M) {
	var err error
	switch os.Args[0] {
	case Role:
		err = Record()
	case "sandbox":
		if err = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err == nil {
			err = Attach(3)
		}
		if err == nil {
			err = syscall.Exec("/bin/bash", os.Args, os.Environ())
		}
	default:
		m.Run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func TestProgramsAreRecordedByTheirPaths(t *testing.T) {
	self, err := os.Executable()
	require.NoError(t, err)
	file, err := transcript.At(t.TempDir()+"/programs", nil)
	require.NoError(t, err)
	_, socket, err := Start(self, file)
	require.NoError(t, err)
	defer socket.Close()
	const script = `(exec -a innocent /bin/true "a b" ""); PATH=/nowhere:/usr/lib:/usr/bin /usr/bin/env true; /proc/self/exe -c :`
	output, err := (&exec.Cmd{Path: self, Args: []string{"sandbox", "-c", script}, ExtraFiles: []*os.File{socket}}).CombinedOutput()
	require.NoError(t, err, "%s", output)
	commands, _, err := file.Read()
	require.NoError(t, err)
	var lines []string
	for _, command := range commands {
		lines = append(lines, command.Line)
	}
	require.Equal(t, []string{`/bin/true 'a b' ''`, "/usr/bin/env true", "/usr/bin/true", "/proc/self/exe -c :"}, lines)
}
