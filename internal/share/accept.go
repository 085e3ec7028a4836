package share

import (
	"errors"
	"iter"
	"log/slog"
	"net"
	"time"
)

// Connections yields what a listener accepts until it is closed. It waits out any other failure, such as a lack of descriptors.
func Connections[Conn any](accept func() (Conn, error)) iter.Seq[Conn] {
	return func(yield func(Conn) bool) {
		for {
			switch conn, err := accept(); {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil:
				slog.Warn("accept a connection", "error", err)
				time.Sleep(100 * time.Millisecond)
			case !yield(conn):
				return
			}
		}
	}
}
