//go:build unix

package machine

import (
	"net"
	"os"
	"os/exec"
	"syscall"
)

// startShielded starts ssh so that Ctrl-C does not reach it, because the connection must stay up while the operation is
// undone. It keeps the terminal, for prompts about keys.
func startShielded(cmd *exec.Cmd) error {
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `trap '' INT QUIT; exec "$@"`, "sh", cmd.Path}, cmd.Args[1:]...)
	return cmd.Start()
}

// Detach makes a command outlive this process and its terminal.
func Detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} }

// DockerHost is the DOCKER_HOST of what Listen opens.
func DockerHost(socket string) string { return "unix://" + socket }

// Listen opens a socket from Machine.Socket, which only this user can reach.
func Listen(socket string) (net.Listener, error) {
	_ = os.Remove(socket) // Left by a process that was killed, if it is there.
	return net.Listen("unix", socket)
}

// IsListening reports whether a process has the socket open.
func IsListening(socket string) bool {
	conn, err := net.Dial("unix", socket)
	return err == nil && conn.Close() == nil
}
