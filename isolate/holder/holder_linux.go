// Package holder keeps a command's streams while clients come and go. It runs in the sandbox's
// first process, so the daemon never interprets a terminal's output, and what is kept counts
// against the repo's own memory.
package holder

import (
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"bulkhead/internal/share"
	"bulkhead/internal/terminal/screen"
	"bulkhead/isolate/session"
	"bulkhead/isolate/thread"
)

const (
	// flushDelay keeps emulation out of the way of a keystroke's echo.
	flushDelay = 50 * time.Millisecond
	// stallLimit is how long a terminal that takes no output can hold the command up before it is
	// detached. It may be at the end of a dead link.
	stallLimit = 30 * time.Second
	// firstClientLimit covers a daemon that died between starting the command and attaching to it.
	firstClientLimit = time.Minute
)

// Streams are the outer ends of the command's streams. With a terminal, Stdin and Stdout are one file and Stderr is nil.
type Streams struct{ Stdin, Stdout, Stderr *os.File }

// Holder serves one command.
type Holder struct {
	streams Streams
	pumps   sync.WaitGroup
	// start lets the output flow.
	start func()
	// newest is the last client to attach. It is closed without mu, to free whoever is writing to it.
	newest atomic.Pointer[session.Conn]
	// terminal is the client, if it is attached and has a terminal.
	terminal atomic.Pointer[session.Conn]
	// state is Running or Exited.
	state atomic.Pointer[session.Message]

	mu     sync.Mutex
	client *session.Conn
	// screen is nil for pipes, which have a backlog.
	screen     *screen.Screen
	backlog    backlog
	hasOutput  bool
	isFlushDue bool
}

// Start serves clients on listener. Unless detached is set, output waits for the first of them.
func Start(listener *net.UnixListener, streams Streams, terminal *session.Size, detached bool) *Holder {
	h := &Holder{streams: streams}
	h.state.Store(&session.Message{Kind: session.Running})
	if terminal != nil {
		h.screen = screen.New(int(terminal.Rows), int(terminal.Columns), h.newReplier())
	}
	started := make(chan struct{})
	h.start = sync.OnceFunc(func() { close(started) })
	for kind, stream := range map[session.Kind]*os.File{session.Stdout: streams.Stdout, session.Stderr: streams.Stderr} {
		if stream != nil {
			h.pumps.Go(func() {
				<-started
				h.pump(kind, stream)
			})
		}
	}
	if time.AfterFunc(firstClientLimit, h.start); detached {
		h.endInput()
		h.start()
	}
	go h.accept(listener)
	return h
}

// Finish passes on the rest of the output, and then code. The inner ends of the streams must be closed.
func (h *Holder) Finish(code int) {
	h.pumps.Wait()
	h.mu.Lock()
	defer h.mu.Unlock()
	exited := session.WithNumber(session.Exited, code)
	h.state.Store(&exited)
	h.send(exited)
}

func (h *Holder) accept(listener *net.UnixListener) {
	for conn := range share.Connections(listener.AcceptUnix) {
		go h.serve(&session.Conn{UnixConn: conn})
	}
}

func (h *Holder) serve(conn *session.Conn) {
	defer conn.Close()
	defer h.terminal.CompareAndSwap(conn, nil)
	for {
		message, err := conn.Receive()
		if err != nil {
			return
		}
		switch message.Kind {
		case session.Query:
			_ = conn.Send(*h.state.Load()) // The daemon may have stopped waiting.
		case session.Attach:
			h.attach(conn, message.Size())
		case session.Input:
			_, _ = h.streams.Stdin.Write(message.Data) // The command need not read it all.
		case session.InputEnd:
			h.endInput()
		case session.Resize:
			h.mu.Lock()
			h.resize(message.Size())
			h.mu.Unlock()
		}
	}
}

func (h *Holder) endInput() {
	if h.screen == nil {
		h.streams.Stdin.Close()
	}
}

func (h *Holder) attach(conn *session.Conn, size *session.Size) {
	defer h.start()
	if previous := h.newest.Swap(conn); previous != nil {
		previous.Close()
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.newest.Load() != conn {
		return
	}
	h.client = conn
	h.resize(size)
	state := *h.state.Load()
	switch {
	case h.screen == nil:
		h.backlog.drain(h.send)
	case !h.hasOutput:
	case size == nil:
		h.send(session.Message{Kind: session.Stdout, Data: []byte(h.screen.Text())})
	case state.Kind == session.Exited:
		h.send(session.Message{Kind: session.Stdout, Data: []byte(strings.ReplaceAll(h.screen.Text(), "\n", "\r\n"))})
	default:
		h.send(session.Message{Kind: session.Stdout, Data: []byte(h.screen.Redraw())})
	}
	if h.terminal.Store(nil); h.send(state) && size != nil {
		h.terminal.Store(conn)
	}
}

func (h *Holder) resize(size *session.Size) {
	if size == nil || h.screen == nil {
		return
	}
	h.screen.Resize(int(size.Rows), int(size.Columns))
	_ = thread.WithFD(h.streams.Stdin, func(fd int) error { // It fails only once the command has ended.
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Columns})
	})
}

// send reports whether a client got the message. One that did not is detached.
func (h *Holder) send(message session.Message) bool {
	if h.client == nil {
		return false
	}
	if h.screen != nil {
		_ = h.client.SetWriteDeadline(time.Now().Add(stallLimit)) // Send fails too if this does.
	}
	if h.client.Send(message) != nil {
		_ = h.client.CloseWrite() // Its input may still be on the way.
		h.terminal.Store(nil)
		h.client = nil
	}
	return h.client != nil
}

func (h *Holder) pump(kind session.Kind, stream *os.File) {
	for buffer := make([]byte, session.MaxData); ; {
		n, err := stream.Read(buffer)
		if err != nil { // A terminal ends with EIO.
			return
		}
		h.output(session.Message{Kind: kind, Data: buffer[:n]})
	}
}

func (h *Holder) output(message session.Message) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delivered := h.send(message)
	if h.screen == nil {
		if !delivered {
			h.backlog.add(message)
		}
		return
	}
	_, _ = h.screen.Write(message.Data) // It never fails.
	if h.hasOutput = true; !h.isFlushDue {
		h.isFlushDue = true
		time.AfterFunc(flushDelay, h.flush)
	}
}

func (h *Holder) flush() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.screen.Flush()
	h.isFlushDue = false
}
