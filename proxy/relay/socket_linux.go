package relay

import (
	"errors"
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// awaitRead waits briefly until the peer of a unix socket has read all that was written to it.
func awaitRead(conn net.Conn) {
	raw := rawSocket(conn)
	for pause := 50 * time.Microsecond; raw != nil && pause < 500*time.Millisecond; pause *= 2 {
		unread := 0
		_ = raw.Control(func(fd uintptr) { unread, _ = unix.IoctlGetInt(int(fd), unix.SIOCOUTQ) }) // A closed socket has none.
		if unread == 0 {
			return
		}
		time.Sleep(pause)
	}
}

// splice copies between unix sockets inside the kernel until the source ends, which the standard library
// does only with TCP. It either moves nothing, or reports whether every write succeeded.
func splice(to, from net.Conn) (spliced, written bool) {
	sink, source := rawSocket(to), rawSocket(from)
	var pipe [2]int
	if sink == nil || source == nil || unix.Pipe2(pipe[:], unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		return false, false
	}
	defer unix.Close(pipe[0])
	defer unix.Close(pipe[1])
	_, _ = unix.FcntlInt(uintptr(pipe[0]), unix.F_SETPIPE_SZ, bulkSize) // A smaller pipe is only slower.

	var moved int
	var failure error
	move := func(in, out int) (done bool) {
		for failure = unix.EINTR; errors.Is(failure, unix.EINTR); {
			n, err := unix.Splice(in, nil, out, nil, bulkSize, unix.SPLICE_F_NONBLOCK)
			moved, failure = int(n), err
		}
		return !errors.Is(failure, unix.EAGAIN)
	}
	fill := func(fd uintptr) bool { return move(int(fd), pipe[1]) }
	drain := func(fd uintptr) bool { return move(pipe[0], int(fd)) }
	for ; source.Read(fill) == nil && failure == nil && moved > 0; spliced = true {
		for held := moved; held > 0; held -= moved {
			if sink.Write(drain) != nil || failure != nil {
				return true, false
			}
		}
	}
	return spliced, true
}

func rawSocket(conn net.Conn) (raw syscall.RawConn) {
	if socket, ok := conn.(*net.UnixConn); ok {
		raw, _ = socket.SyscallConn() // It is nil after an error.
	}
	return raw
}
