package holder

import (
	"slices"

	"bulkhead/isolate/session"
)

const (
	maxBacklog = 4 << 20
	// overhead is about what a message costs beside its data.
	overhead = 64
)

// backlog is the newest output that no client has had.
type backlog struct {
	messages   []session.Message
	size, lost int
}

func (b *backlog) add(message session.Message) {
	message.Data = slices.Clone(message.Data)
	b.messages = append(b.messages, message)
	for b.size += len(message.Data) + overhead; b.size > maxBacklog; {
		b.lost += len(b.messages[0].Data)
		b.dropOldest()
	}
}

func (b *backlog) dropOldest() {
	b.size -= len(b.messages[0].Data) + overhead
	b.messages = b.messages[1:]
}

// drain keeps what send could not deliver.
func (b *backlog) drain(send func(session.Message) bool) {
	if b.lost > 0 && send(session.WithNumber(session.Lost, b.lost)) {
		b.lost = 0
	}
	for len(b.messages) > 0 && send(b.messages[0]) {
		b.dropOldest()
	}
}
