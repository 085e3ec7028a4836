package relay

import (
	"io"
	"net/http"
	"time"

	"bulkhead/proxy/refusal"
)

// LargeRequest is the size from which a request's head and JSON body, which are held in memory, need a Room.
const LargeRequest = 64 << 10

// Room waits, until due at most, for leave to hold a large request. Its error goes to the client.
type Room func(due time.Time) (leave func(), _ error)

// meter counts what one request takes from the connection.
type meter struct {
	from io.Reader
	room Room
	due  time.Time

	taken   int
	inHead  bool
	off     bool   // for what is streamed, and so not held
	leave   func() // nil until the request is large
	refused error
}

func (m *meter) Read(p []byte) (int, error) {
	if m.off {
		return m.from.Read(p)
	}
	if m.inHead {
		if p = p[:min(len(p), MaxHeadSize-m.taken)]; len(p) == 0 {
			m.refused = refusal.New(http.StatusRequestHeaderFieldsTooLarge, "limit", "the request's path, query and headers are over the limit of 1 MiB")
		}
	}
	if m.refused == nil && m.leave == nil && m.taken >= LargeRequest {
		m.leave, m.refused = m.room(m.due)
	}
	if m.refused != nil {
		return 0, m.refused
	}
	n, err := m.from.Read(p)
	m.taken += n
	return n, err
}

// giveBack ends a request's stay in its room.
func (m *meter) giveBack() {
	if m.leave != nil {
		m.leave()
		m.leave = nil
	}
}
