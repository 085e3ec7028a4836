package api

import (
	"encoding/json"
	"io"
	"math"
	"net"
	"os"
	"path/filepath"

	"github.com/hashicorp/yamux"

	"bulkhead/internal/fault"
)

// Version changes when a client and a daemon would no longer understand each other.
const Version = 2

// A call has a connection to itself, with four streams on it. Each has its own
// flow control, so a signal gets through while input is backed up. On control
// the client sends a Request and then Events, and the daemon sends notices, of
// which the last holds the reply.
type streams struct {
	control, stdin, stdout, stderr net.Conn
}

func (s *streams) establish(next func() (net.Conn, error)) (err error) {
	for _, stream := range []*net.Conn{&s.control, &s.stdin, &s.stdout, &s.stderr} {
		if *stream, err = next(); err != nil {
			return err
		}
	}
	return nil
}

// sessionConfig has no time-outs: either end may be suspended for hours.
func sessionConfig() *yamux.Config {
	return &yamux.Config{AcceptBacklog: 4, ConnectionWriteTimeout: math.MaxInt64, KeepAliveInterval: math.MaxInt64, MaxStreamWindowSize: 1 << 20, LogOutput: io.Discard}
}

// Request opens a call.
type Request struct {
	Version   int             `json:"version"`
	Operation string          `json:"operation"`
	Params    json.RawMessage `json:"params"`
	// Agent is the client's statement that it acts for an agent. False does not claim that it is a person.
	Agent bool `json:"agent,omitempty"`
}

// Event is something that happens at the client during a call.
type Event struct {
	// Cancel asks the operation to undo itself. It still replies.
	Cancel bool `json:"cancel,omitempty"`
	// Signal is a name such as "SIGINT".
	Signal string      `json:"signal,omitempty"`
	Resize *WindowSize `json:"resize,omitempty"`
	// Detach ends the call, and leaves its session running.
	Detach bool `json:"detach,omitempty"`
}

// Milestone is a point in a call that the client acts on. Unlike progress and warnings, which are for people, it is never dropped.
type Milestone string

// The milestones.
const (
	// Connected says that the call's streams and signals now belong to its command or its tunnel.
	Connected Milestone = "connected"
	// InputWanted says that the daemon begins to read the call's input.
	InputWanted Milestone = "input-wanted"
	// InputStored confirms a seed.Writer's Sync.
	InputStored Milestone = "input-stored"
)

type notice struct {
	Progress   string      `json:"progress,omitempty"`
	Warning    string      `json:"warning,omitempty"`
	Milestone  Milestone   `json:"milestone,omitempty"`
	Attachment *Attachment `json:"attachment,omitempty"`
	Reply      *reply      `json:"reply,omitempty"`
}

type reply struct {
	Data  json.RawMessage `json:"data,omitempty"`
	Error *fault.Error    `json:"error,omitempty"`
}

// The folders of the installed service.
const (
	DefaultRoot   = "/var/lib/bulkhead"
	DefaultRunDir = "/run/bulkhead"
)

// Root returns the folder that holds the state.
func Root() string { return folder("BULKHEAD_ROOT", DefaultRoot) }

// RunDir returns the folder that holds the sockets.
func RunDir() string { return folder("BULKHEAD_RUNDIR", DefaultRunDir) }

// ControlSocket returns the path of the daemon's socket.
func ControlSocket() string { return filepath.Join(RunDir(), "control.sock") }

func folder(variable, standard string) string {
	if dir := os.Getenv(variable); dir != "" {
		if absolute, err := filepath.Abs(dir); err == nil {
			return absolute
		}
		return dir
	}
	return standard
}
