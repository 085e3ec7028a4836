package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/user"
	"regexp"
	"strings"
	"syscall"
	"time"

	"bulkhead/internal/crashpoint"
	"bulkhead/internal/fault"
	"bulkhead/isolate/thread"
)

const (
	// cancelGrace is how long a cancelled restic has to remove its lock.
	cancelGrace  = 10 * time.Second
	lockInterval = 5 * time.Second
	maxComplaint = 1000
	// exitIncomplete is restic's code for a snapshot that lacks files.
	exitIncomplete = 3
)

var (
	errLocked      = errors.New("another restic has locked the store")
	errIncomplete  = errors.New("it could not read every file")
	errInitialized = errors.New("the store is there already")

	saysInitialized = regexp.MustCompile(`config (file )?already (exists|initialized)`)
	saysGone        = regexp.MustCompile(`no matching ID found|Is there a repository at`)
)

// ErrGone means that the store, or a snapshot that was named, is not there.
var ErrGone = errors.New("not found")

// Store runs restic on a Target.
type Store struct {
	Target
	// Cache, if set, is a folder for restic's cache, which is encrypted as the store is.
	Cache    string
	Progress func(step string)
}

// invocation is one run of restic.
type invocation struct {
	args   []string
	dir    string
	files  []*os.File
	stdout io.Writer
	// stderr, if set, gets a copy.
	stderr io.Writer
}

// stderrTail keeps the end of restic's stderr, and reports why restic is waiting.
type stderrTail struct {
	last     []byte
	progress func(step string)
}

func (c *stderrTail) Write(text []byte) (int, error) {
	if bytes.Contains(text, []byte("retrying after")) {
		c.progress("restic: " + Redact(strings.TrimSpace(string(text))))
	}
	c.last = append(c.last, text...)
	c.last = c.last[max(0, len(c.last)-maxComplaint):]
	return len(text), nil
}

func (s Store) environment() []string {
	env := []string{"PATH=" + os.Getenv("PATH"), "RESTIC_REPOSITORY=" + s.Location, "RESTIC_CACHE_DIR=" + s.Cache, "RESTIC_PROGRESS_FPS=0.5"}
	if self, err := user.Current(); err == nil {
		env = append(env, "HOME="+self.HomeDir)
	}
	for name, value := range s.Env {
		if IsVariable(name) {
			env = append(env, name+"="+value)
		}
	}
	return env
}

func (s Store) run(ctx context.Context, call invocation) error {
	if s.Cache == "" {
		call.args = append([]string{"--no-cache"}, call.args...)
	}
	stderr := stderrTail{progress: s.Progress}
	cmd := exec.CommandContext(ctx, "restic", call.args...)
	cmd.Dir, cmd.Env, cmd.ExtraFiles, cmd.Stdout, cmd.Stderr = call.dir, s.environment(), call.files, call.stdout, &stderr
	if call.stderr != nil {
		cmd.Stderr = io.MultiWriter(&stderr, call.stderr)
	}
	// Without a terminal, ssh fails instead of asking.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, cancelGrace
	err := thread.Disposable(cmd.Run) // Pdeathsig follows the thread, not the process.
	crashpoint.Pass()

	complaint := strings.ReplaceAll(strings.Join(strings.Fields(string(stderr.last)), " "), s.Location, Redact(s.Location))
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err == nil:
		return nil
	case cmd.ProcessState.ExitCode() == exitIncomplete:
		return fmt.Errorf("%w: %w: %s", ErrRestic, errIncomplete, strings.ToValidUTF8(complaint, ""))
	case errors.Is(err, exec.ErrNotFound):
		return fault.Errorf(fault.Unsupported, "%v: %v", ErrRestic, err).Try("Install it", "apt-get", "install", "restic")
	case complaint == "":
		return fmt.Errorf("%w: %w", ErrRestic, err)
	case strings.Contains(complaint, "Fatal: wrong password"):
		return ErrWrongPassword
	case strings.Contains(complaint, "repository is already locked"):
		return fmt.Errorf("%w: %w", ErrRestic, errLocked)
	case strings.Contains(complaint, "repository already contains "): // Keys or snapshots, says init.
		return fmt.Errorf("%s %w: it has part of a store and no config file, as when its creation was interrupted", Redact(s.Location), ErrBadTarget)
	case saysGone.MatchString(complaint):
		return fmt.Errorf("%w: %w: %s", ErrRestic, ErrGone, strings.ToValidUTF8(complaint, ""))
	case saysInitialized.MatchString(complaint):
		return errInitialized
	default:
		return fmt.Errorf("%w: %s", ErrRestic, strings.ToValidUTF8(complaint, ""))
	}
}

func (s Store) output(ctx context.Context, args ...string) ([]byte, error) {
	var stdout bytes.Buffer
	err := s.run(ctx, invocation{args: args, stdout: &stdout})
	return stdout.Bytes(), err
}

// runLocking clears the locks of dead processes, and waits a while for those of live ones.
func (s Store) runLocking(ctx context.Context, patience time.Duration, call invocation) error {
	deadline := time.Now().Add(patience)
	for first := true; ; first = false {
		err := s.run(ctx, call)
		if !errors.Is(err, errLocked) || !first && time.Now().After(deadline) {
			return err
		}
		if !first {
			s.Progress("wait for another restic to leave the store")
			select {
			case <-time.After(lockInterval):
			case <-ctx.Done():
			}
		}
		if _, err := s.output(ctx, "unlock"); err != nil {
			return err
		}
	}
}
