package relay

import (
	"io"
	"net/http"
	"time"

	"bulkhead/proxy/refusal"
)

// LargeRequest is the size from which a request's head and JSON body, which are held in memory, need a reserved slot.
const LargeRequest = 64 << 10

// ReserveFunc takes a slot for a large request, waiting until the deadline at most. Its error is sent to the client.
type ReserveFunc func(due time.Time) (release func(), _ error)

// meter counts what one request takes from the connection.
type meter struct {
	from    io.Reader
	reserve ReserveFunc
	due     time.Time

	taken   int
	inHead  bool
	off     bool   // for what is streamed, and so not held
	release func() // nil until the request is large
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
	if m.refused == nil && m.release == nil && m.taken >= LargeRequest {
		m.release, m.refused = m.reserve(m.due)
	}
	if m.refused != nil {
		return 0, m.refused
	}
	n, err := m.from.Read(p)
	m.taken += n
	return n, err
}

// releaseSlot frees the request's slot, if it holds one.
func (m *meter) releaseSlot() {
	if m.release != nil {
		m.release()
		m.release = nil
	}
}
