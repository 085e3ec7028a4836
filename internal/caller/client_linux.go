package caller

import (
	"errors"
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
	credentials, err := credentialsOf(conn)
	if err != nil {
		return Claim{AgentBy: Unreadable}
	}
	return s.ofProcess(int(credentials.Pid))
}

// UID returns the user who made conn.
func UID(conn net.Conn) (uint32, error) {
	credentials, err := credentialsOf(conn)
	if err != nil {
		return 0, err
	}
	return credentials.Uid, nil
}

// PeerProcess returns a pidfd of the process at conn's other end, which is ready to read once that has ended.
func PeerProcess(conn *net.UnixConn) (pidfd int, _ error) {
	credentials, err := credentialsOf(conn)
	if err != nil {
		return 0, err
	}
	err = thread.WithFD(conn, func(fd int) (err error) {
		pidfd, err = pinPeer(fd, int(credentials.Pid))
		return err
	})
	return pidfd, err
}

func credentialsOf(conn net.Conn) (credentials *unix.Ucred, err error) {
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		return nil, errors.New("not a unix socket")
	}
	err = thread.WithFD(socket, func(fd int) error {
		credentials, err = unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		return err
	})
	return credentials, err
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
