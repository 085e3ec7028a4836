package caller

import (
	"errors"
	"fmt"
	"net"
	"os/user"
	"slices"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"bulkhead/isolate/thread"
)

// Identify returns the identity of the process that made conn.
func Identify(conn net.Conn, signs Signs) (Identity, error) {
	var gids []uint32
	var chain []process
	var unreadable error
	credentials, err := credentialsOf(conn)
	if err == nil {
		err = thread.WithFD(conn.(*net.UnixConn), func(fd int) (err error) {
			gids, err = peerGroups(fd)
			chain, unreadable = peerAncestry(fd, int(credentials.Pid))
			return err
		})
	}
	if err != nil {
		return Identity{}, fmt.Errorf("identify the caller: %w", err)
	}
	return signs.judge(newIdentity(*credentials, gids), chain, unreadable == nil), nil
}

func newIdentity(credentials unix.Ucred, gids []uint32) Identity {
	gids = append(gids, credentials.Gid)
	identity := Identity{UID: credentials.Uid, GID: credentials.Gid, PID: credentials.Pid, Groups: []string{}, GIDs: gids}
	for _, name := range []string{UserGroup, AdminGroup} {
		group, err := user.LookupGroup(name)
		if err != nil {
			continue // A group that cannot be found has no members.
		}
		if gid, err := strconv.ParseUint(group.Gid, 10, 32); err == nil && slices.Contains(gids, uint32(gid)) {
			identity.Groups = append(identity.Groups, name)
		}
	}
	return identity
}

// pinPeer returns a pidfd of the process at a socket's other end.
func pinPeer(socket, pid int) (int, error) {
	pidfd, err := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_PEERPIDFD)
	if errors.Is(err, unix.ENOPROTOOPT) { // Before Linux 6.5, the pid is pinned only from here on.
		return unix.PidfdOpen(pid, 0)
	}
	return pidfd, err
}

// peerAncestry fails if the process that connected has ended, even if another has its pid now.
func peerAncestry(socket, pid int) ([]process, error) {
	pidfd, err := pinPeer(socket, pid)
	if err != nil {
		return nil, err
	}
	defer unix.Close(pidfd)
	dir, err := openProcess(pid)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	if err := unix.PidfdSendSignal(pidfd, 0, nil, 0); err != nil {
		return nil, err
	}
	return ancestry(dir)
}

// peerGroups is SO_PEERGROUPS, which x/sys does not wrap.
func peerGroups(fd int) ([]uint32, error) {
	const gidSize = 4
	for size := uint32(64 * gidSize); ; {
		gids := make([]uint32, size/gidSize)
		_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.SOL_SOCKET, unix.SO_PEERGROUPS,
			uintptr(unsafe.Pointer(&gids[0])), uintptr(unsafe.Pointer(&size)), 0)
		switch errno {
		case 0:
			return gids[:size/gidSize], nil
		case unix.ERANGE: // size now says how much is needed.
		default:
			return nil, errno
		}
	}
}
