package caller

import (
	"net"
	"os"

	"golang.org/x/sys/unix"

	"bulkhead/isolate/thread"
)

// OfSelf looks for an agent among this process's ancestors. It needs no
// privilege: of another user's process it goes by the program's name alone.
func (s Signs) OfSelf() Claim { return s.ofProcess(os.Getpid()) }

// OfPeer is OfSelf for the process that made conn.
func (s Signs) OfPeer(conn net.Conn) Claim {
	pid := -1 // No such process, and so an agent.
	if socket, ok := conn.(*net.UnixConn); ok {
		_ = thread.WithFD(socket, func(fd int) error {
			credentials, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
			if err == nil {
				pid = int(credentials.Pid)
			}
			return err
		})
	}
	return s.ofProcess(pid)
}

func (s Signs) ofProcess(pid int) Claim {
	dir, err := openProcess(pid)
	if err != nil {
		return Claim{AgentBy: Unreadable}
	}
	defer dir.Close()
	s.UIDs = nil // They are the server's.
	chain, err := ancestryBy(dir, readWhatIsOpen)
	id := s.judge(Identity{}, chain, err == nil)
	return Claim{AgentBy: id.AgentBy, Override: id.Override}
}
