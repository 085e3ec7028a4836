package machine

import (
	"net"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/Microsoft/go-winio"
	"golang.org/x/sys/windows"
)

func startShielded(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
	return cmd.Start()
}

// Detach makes a command outlive this process and its console.
func Detach(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.CREATE_NO_WINDOW}
}

func pipe(socket string) string { return `\\.\pipe\bulkhead-` + filepath.Base(socket) }

// DockerHost is the DOCKER_HOST of what Listen opens.
func DockerHost(socket string) string { return "npipe://" + filepath.ToSlash(pipe(socket)) }

// Listen opens a pipe for a socket from Machine.Socket, which only this user can reach.
func Listen(socket string) (net.Listener, error) {
	const ownerOnly = "D:P(A;;GA;;;OW)"
	return winio.ListenPipe(pipe(socket), &winio.PipeConfig{SecurityDescriptor: ownerOnly, MessageMode: true})
}

// IsListening reports whether a process has the pipe open.
func IsListening(socket string) bool {
	conn, err := winio.DialPipe(pipe(socket), nil)
	return err == nil && conn.Close() == nil
}
