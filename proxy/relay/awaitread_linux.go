package relay

import (
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// awaitRead waits briefly until the peer of a unix socket has read all that was written to it.
func awaitRead(conn net.Conn) {
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		return
	}
	raw, err := socket.SyscallConn()
	for pause := 50 * time.Microsecond; err == nil && pause < 500*time.Millisecond; pause *= 2 {
		unread := 0
		err = raw.Control(func(fd uintptr) { unread, _ = unix.IoctlGetInt(int(fd), unix.SIOCOUTQ) })
		if unread == 0 {
			return
		}
		time.Sleep(pause)
	}
}
