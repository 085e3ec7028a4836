package holder

import "slices"

// replier answers the command's queries, such as for the cursor's position, while no real terminal does.
type replier struct {
	holder *Holder
	queue  chan []byte
}

func (h *Holder) newReplier() replier {
	r := replier{h, make(chan []byte, 64)}
	go func() {
		for reply := range r.queue {
			_, _ = h.streams.Stdin.Write(reply) // The command may have ended.
		}
	}()
	return r
}

// Write drops the replies of a command that does not read them.
func (r replier) Write(reply []byte) (int, error) {
	if r.holder.terminal.Load() == nil {
		select {
		case r.queue <- slices.Clone(reply):
		default:
		}
	}
	return len(reply), nil
}
