package execlog

import (
	"encoding/json"
	"errors"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"bulkhead/internal/transcript"
)

// Role is the name under which bulkhead-cell is the recorder.
const Role = "bulkhead-recorder"

// Start runs a recorder, and returns the socket for Attach. The recorder ends with the last process
// under it, or when the socket is closed unused.
func Start(program string, file transcript.File) (pid int, socket *os.File, _ error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, nil, err
	}
	socket, theirs := os.NewFile(uintptr(pair[0]), "recorder"), os.NewFile(uintptr(pair[1]), "recorder")
	defer theirs.Close()
	var process *os.Process
	if err = json.NewEncoder(socket).Encode(file); err == nil {
		process, err = os.StartProcess(program, []string{Role}, &os.ProcAttr{
			Dir: "/", Env: []string{"GOMAXPROCS=1"}, Files: []*os.File{theirs}, Sys: &syscall.SysProcAttr{Setsid: true},
		})
	}
	if err != nil {
		socket.Close()
		return 0, nil, err
	}
	pid = process.Pid
	go func() { _, _ = process.Wait() }()
	return pid, socket, nil
}

// From linux/seccomp.h.
type (
	notification struct {
		id         uint64
		pid, flags uint32
		call       int32
		arch       uint32
		_          uint64
		args       [6]uint64
	}
	response struct {
		id    uint64
		value int64
		errno int32
		flags uint32
	}
)

// Record is the recorder's main function.
func Record() error {
	var file transcript.File
	packet := make([]byte, 2*unix.PathMax)
	length, err := os.Stdin.Read(packet)
	if err := errors.Join(err, json.Unmarshal(packet[:length], &file)); err != nil {
		return err
	}
	listener, err := receiveFD(0)
	if err != nil {
		return err
	}
	// The first program is the sandbox's command, which the daemon has recorded as it was asked for.
	for first := true; ; {
		events := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
		if _, err := unix.Poll(events, -1); errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil || events[0].Revents&unix.POLLHUP != 0 {
			return err
		}
		var n notification
		if !ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&n)) {
			continue // Its process was interrupted.
		}
		answer := response{id: n.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
		// While the call still waits, the pid cannot have been another process's.
		if line, exists := describe(n); exists && !first && ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&n.id)) {
			if file.Append(transcript.Command{Kind: "program", Line: line}) != nil {
				answer = response{id: n.id, errno: -int32(unix.EIO)}
			}
		}
		ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&answer))
		first = false
	}
}

func ioctl(fd int, request uintptr, argument unsafe.Pointer) bool {
	for {
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(argument)); errno != unix.EINTR {
			return errno == 0
		}
	}
}

func receiveFD(socket int) (int, error) {
	control := make([]byte, unix.CmsgSpace(4))
	_, length, _, _, err := unix.Recvmsg(socket, make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return 0, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:length])
	if err != nil || len(messages) == 0 {
		return 0, errors.New("the sandbox did not start")
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return 0, err
	}
	return fds[0], nil
}
