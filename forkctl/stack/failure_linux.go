package stack

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"golang.org/x/sys/unix"

	"bulkhead/internal/lazy"
)

const (
	logLines    = 10
	maxLogBytes = 256 << 10
	// steadyAfter is how long a container that has been restarted must run to count as recovered.
	steadyAfter = 30 * time.Second
)

// Cause is a guess at why a container fails in a fork although it ran in the parent.
type Cause int

// The causes.
const (
	UnknownCause Cause = iota
	OutOfMemory
	// WrongKey is data that was encrypted with a key which the fork does not have.
	WrongKey
	WrongPassword
	NoEgress
)

var signs = []struct {
	cause Cause
	inLog lazy.Pattern
}{
	{WrongKey, lazy.Regexp(`(?i)decrypt|encryption.?key|InvalidToken|InvalidMessage|MAC is invalid|message authentication failed|unable to authenticate data`)},
	{WrongPassword, lazy.Regexp(`(?i)authentication failed|access denied for user|ACCESS_REFUSED|WRONGPASS|invalid (password|credentials)`)},
	{NoEgress, lazy.Regexp(`(?i)ENOTFOUND|EAI_AGAIN|no such host|could not resolve|name resolution|name or service not known|bad address|network is unreachable`)},
}

// Failure is a container that has crashed, keeps crashing or is unhealthy.
type Failure struct {
	Problem string
	// Log is the last that it and its health check printed, as Lines.
	Log   []string
	Cause Cause
	// Settings are its environment and arguments, and Mounts the sources of what it mounts.
	Settings, Mounts []string
}

// FailureOf returns nil for a container that is well, was stopped, or has not run since the given time.
func (s *Stack) FailureOf(ctx context.Context, id string, since time.Time) *Failure {
	c, known := s.inspect(ctx, id)
	if !known || c.Config.Labels[oneOffLabel] == "True" || !startedAt(c.State).After(since) {
		return nil
	}
	failure := &Failure{Problem: problemOf(c, time.Now()), Settings: append(c.Config.Env, c.Args...)}
	if failure.Problem == "" {
		return nil
	}
	for _, m := range c.Mounts {
		failure.Mounts = append(failure.Mounts, m.Source)
	}
	output := s.outputOf(ctx, c)
	failure.Log, failure.Cause = LastLines(output, logLines), causeOf(c.State, output)
	return failure
}

func problemOf(c container.InspectResponse, now time.Time) string {
	switch state := c.State; {
	case state.Restarting:
		return fmt.Sprintf("keeps restarting, last after exit code %d", state.ExitCode)
	case state.Running && c.RestartCount > 0 && now.Sub(startedAt(state)) < steadyAfter && (state.Health == nil || state.Health.Status != container.Healthy):
		return "keeps restarting"
	case hasCrashed(state):
		return fmt.Sprintf("exited with code %d", state.ExitCode)
	case isUnhealthy(state):
		return "is unhealthy"
	}
	return ""
}

// hasCrashed does not hold after the signals with which Docker stops a container.
func hasCrashed(state *container.State) bool {
	stopped := state.ExitCode == signalled+int(unix.SIGTERM) || state.ExitCode == signalled+int(unix.SIGKILL) && !state.OOMKilled
	return !state.Running && state.ExitCode != 0 && !stopped
}

func isUnhealthy(state *container.State) bool {
	return state.Running && !state.Paused && state.Health != nil && state.Health.Status == container.Unhealthy
}

func startedAt(state *container.State) time.Time {
	started, _ := time.Parse(time.RFC3339Nano, state.StartedAt) // Never started: the zero time.
	return started
}

// outputOf reads more than is shown, since the cause often stands above a stack trace.
func (s *Stack) outputOf(ctx context.Context, c container.InspectResponse) string {
	var output []byte
	if log, err := s.ContainerLogs(ctx, c.ID, client.ContainerLogsOptions{ShowStdout: true, ShowStderr: true, Tail: strconv.Itoa(5 * logLines)}); err == nil {
		defer log.Close()
		var text io.Reader = log
		if !c.Config.Tty {
			text = &frames{stream: log, merged: true}
		}
		output, _ = io.ReadAll(io.LimitReader(text, maxLogBytes)) // Whatever can be read will do.
	}
	if last := lastCheck(c.State); last != nil && isUnhealthy(c.State) {
		return string(output) + "\n" + last.Output
	}
	return string(output)
}

func lastCheck(state *container.State) *container.HealthcheckResult {
	if state.Health == nil || len(state.Health.Log) == 0 {
		return nil
	}
	return state.Health.Log[len(state.Health.Log)-1]
}

func causeOf(state *container.State, output string) Cause {
	if state.OOMKilled {
		return OutOfMemory
	}
	for _, sign := range signs {
		if sign.inLog.MatchString(output) {
			return sign.cause
		}
	}
	return UnknownCause
}
