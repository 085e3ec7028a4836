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
func Identify(conn net.Conn) (Identity, error) {
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		return Identity{}, errors.New("identify the caller: not a unix socket")
	}
	var credentials *unix.Ucred
	var gids []uint32
	err := thread.WithFD(socket, func(fd int) (err error) {
		if credentials, err = unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
			gids, err = peerGroups(fd)
		}
		return err
	})
	if err != nil {
		return Identity{}, fmt.Errorf("identify the caller: %w", err)
	}
	identity := Identity{UID: credentials.Uid, GID: credentials.Gid, PID: credentials.Pid, Groups: []string{}}
	gids = append(gids, credentials.Gid)
	for _, name := range []string{UserGroup, AdminGroup} {
		group, err := user.LookupGroup(name)
		if err != nil {
			continue // A group that cannot be found has no members.
		}
		if gid, err := strconv.ParseUint(group.Gid, 10, 32); err == nil && slices.Contains(gids, uint32(gid)) {
			identity.Groups = append(identity.Groups, name)
		}
	}
	return identity, nil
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
