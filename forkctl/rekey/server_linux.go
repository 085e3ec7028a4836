package rekey

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/moby/moby/client"

	"bulkhead/forkctl/stack"
	"bulkhead/internal/lazy"
	"bulkhead/isolate/plan"
)

// prelude is what every script begins with. $server is the server's process.
const prelude = `nap() { sleep 0.02 2>/dev/null || sleep 1; }
alive() { [ -d "/proc/$server" ] || { echo "the server has ended" >&2; exit 1; }; }
`

// requireHeld fails unless the container is idle, so that a second server never runs on the same data.
const requireHeld = `case $(tr '\0' ' ' </proc/1/cmdline) in *'` + plan.HoldScript + `'*) ;; *) echo "ERROR: it did not start idle" >&2; exit 1 ;; esac
`

// listProcesses answers each line of input with the processes whose names hold one of its arguments.
// It leaves out their own children. Their program and environment can be read only if they are the same user's.
const listProcesses = `hex() { od -An -v -tx1 | tr -d ' \n'; printf :; }
while read -r _; do
	for p in /proc/[0-9]*; do
		read -r name <"$p/comm" || continue
		read -r _ _ _ parent _ <"$p/stat" && read -r above <"/proc/$parent/comm" && [ "$above" = "$name" ] && continue
		for wanted; do
			case $name in *"$wanted"*) ;; *) continue ;; esac
			printf @row:
			{ cat "$p/status"; printf '\0'; readlink "$p/exe"; printf '\0'; cat "$p/cmdline"; printf '\0@environ\0'; cat "$p/environ"; } | hex
			echo
			break
		done
	done 2>/dev/null
	echo @end
done`

var idsInStatus = lazy.Regexp(`(?ms)^Pid:\s+(\d+).*^Uid:\s+(\d+).*^Gid:\s+(\d+)`)

// A server is a database's main process, as it was seen in a container.
type server struct {
	docker    *stack.Stack
	container string
	hold      func(container string, held bool) error
	// held is set from when the container may have been restarted idle.
	held bool
	// started is when the container was.
	started time.Time

	pid, user, program string
	args, env          []string
}

func parseProcess(text string) (s server, ok bool) {
	text, environ, _ := strings.Cut(text, "\x00@environ\x00")
	fields := strings.Split(strings.TrimRight(text, "\x00"), "\x00")
	ids := idsInStatus().FindStringSubmatch(fields[0])
	if ids == nil || len(fields) < 3 {
		return s, false
	}
	s = server{pid: ids[1], user: ids[2] + ":" + ids[3], program: cmp.Or(strings.TrimSpace(fields[1]), fields[2]), args: fields[2:]}
	for entry := range strings.SplitSeq(environ, "\x00") {
		if strings.Index(entry, "=") > 0 {
			s.env = append(s.env, entry)
		}
	}
	return s, true
}

// isNamed tells a server from its children, which change their names, and from a run that only prints something.
func (s *server) isNamed(names ...string) bool {
	return slices.Contains(names, path.Base(s.args[0])) && !s.hasArg("--help", "--version", "-V", "-C", "--validate-config", "--print-defaults")
}

func (s *server) hasArg(args ...string) bool {
	return slices.ContainsFunc(s.args[1:], func(arg string) bool { return slices.Contains(args, arg) })
}

// option returns the value that the command line gives last to one of the names.
func (s *server) option(names ...string) (value string) {
	for i, arg := range s.args {
		if name, inline, hasValue := strings.Cut(arg, "="); slices.Contains(names, name) && hasValue {
			value = inline
		} else if slices.Contains(names, arg) && i+1 < len(s.args) {
			value = s.args[i+1]
		}
	}
	return value
}

// run starts a script with the server's user, environment and first folder. $program is the server's.
func (s *server) run(ctx context.Context, script string, args ...string) (*session, error) {
	command := stack.Command{User: s.user, Env: s.env}
	command.Argv = append([]string{"/bin/sh", "-c", "server=$1 program=$2; shift 2\n" + prelude + script, "sh", s.pid, s.program}, args...)
	for _, entry := range s.env {
		if dir, ok := strings.CutPrefix(entry, "PWD="); ok && path.IsAbs(dir) {
			command.Dir = dir
		}
	}
	process, err := s.docker.Exec(ctx, s.container, command)
	if err != nil {
		return nil, err
	}
	lines := bufio.NewScanner(process)
	lines.Buffer(nil, 1<<20)
	return &session{Process: process, lines: lines}, nil
}

// converse runs a script, talks to it, and waits for its end.
func (s *server) converse(ctx context.Context, talk func(*session) error, script string, args ...string) error {
	session, err := s.run(ctx, script, args...)
	if err != nil {
		return err
	}
	defer session.Close()
	if err := talk(session); err != nil {
		return err
	}
	return session.finish()
}

// maintain is converse in the container restarted idle, for a script that runs the server itself.
func (s *server) maintain(ctx context.Context, talk func(*session) error, script string, args ...string) error {
	s.held = true
	if err := s.restart(ctx, true); err != nil {
		return err
	}
	return s.converse(ctx, talk, requireHeld+script, args...)
}

// restart kills the server without waiting, because it has only just recovered in the fork and has had no client. That
// also ends any process that a script has left.
func (s *server) restart(ctx context.Context, held bool) error {
	if err := s.hold(s.container, held); err != nil {
		return err
	}
	_, err := s.docker.ContainerRestart(ctx, s.container, client.ContainerRestartOptions{Timeout: new(0)})
	return errors.Join(err, s.hold(s.container, false))
}
