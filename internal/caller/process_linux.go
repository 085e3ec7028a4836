package caller

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// process is what /proc said of one process.
type process struct {
	status
	// names are those that its program goes by, and environ what it was started with.
	names, environ []string
	cgroups        string
}

// status is the part of /proc/PID/stat that matters here.
type status struct {
	pid, parent, session int
	command              string
	started              uint64
}

// openProcess returns a handle that never comes to mean another process.
func openProcess(pid int) (*os.Root, error) { return os.OpenRoot("/proc/" + strconv.Itoa(pid)) }

func readStatus(dir *os.Root) (status, error) {
	text, err := dir.ReadFile("stat")
	if err != nil {
		return status{}, err
	}
	return parseStatus(text)
}

func parseStatus(text []byte) (s status, err error) {
	// The command may hold any byte, brackets too.
	from, to := bytes.IndexByte(text, '('), bytes.LastIndexByte(text, ')')
	fields := strings.Fields(string(text[to+1:]))
	if from < 0 || to < from || len(fields) < 20 {
		return s, errors.New("a process's status is cut short")
	}
	if fields[0] == "Z" {
		return s, errors.New("the process has ended, and its environment with it")
	}
	s.command = string(text[from+1 : to])
	_, err = fmt.Sscan(strings.Join([]string{string(text[:from]), fields[1], fields[3], fields[19]}, " "), &s.pid, &s.parent, &s.session, &s.started)
	return s, err
}

var interpreter = regexp.MustCompile(`^(node(js)?|bun|python[\d.]*)$`)

func readProcess(dir *os.Root) (process, error) {
	environ, err := dir.ReadFile("environ")
	return readRest(dir, environ, err)
}

// readWhatIsOpen is readProcess for a caller that may not read other users' environments.
func readWhatIsOpen(dir *os.Root) (process, error) {
	environ, err := dir.ReadFile("environ")
	if errors.Is(err, fs.ErrPermission) {
		err = nil
	}
	return readRest(dir, environ, err)
}

func readRest(dir *os.Root, environ []byte, environErr error) (process, error) {
	cmdline, cmdlineErr := dir.ReadFile("cmdline")
	cgroups, cgroupsErr := dir.ReadFile("cgroup")
	program, _ := dir.Readlink("exe") // A kernel thread has none.
	s, err := readStatus(dir)         // Last, since a process that has ended reads as empty above.
	if err := errors.Join(err, environErr, cmdlineErr, cgroupsErr); err != nil {
		return process{}, err
	}
	argv := strings.Split(string(cmdline), "\x00")
	p := process{
		status: s, environ: strings.Split(string(environ), "\x00"), cgroups: string(cgroups),
		names: []string{s.command, path.Base(argv[0]), path.Base(strings.TrimSuffix(program, " (deleted)"))},
	}
	if slices.ContainsFunc(p.names, interpreter.MatchString) {
		if i := slices.IndexFunc(argv[1:], func(arg string) bool { return !strings.HasPrefix(arg, "-") }); i >= 0 {
			script := path.Base(argv[1+i])
			p.names = append(p.names, strings.TrimSuffix(script, path.Ext(script)))
		}
	}
	return p, nil
}

// getenv returns the first value of a variable that is not empty.
func (p process) getenv(name string) string {
	for _, entry := range p.environ {
		if key, value, _ := strings.Cut(entry, "="); key == name && value != "" {
			return value
		}
	}
	return ""
}

// maxAncestors is far more than anything but a runaway recursion has.
const maxAncestors = 1024

// maxAncestryBytes bounds their environments, which usually have a few KiB each.
const maxAncestryBytes = 4 << 20

// ancestry returns the process and then its ancestors, up to the first whose
// parent is beyond the daemon's pid namespace. After an error it is incomplete.
func ancestry(dir *os.Root) ([]process, error) { return ancestryBy(dir, readProcess) }

func ancestryBy(dir *os.Root, read func(*os.Root) (process, error)) (chain []process, _ error) {
	for kept := 0; len(chain) < maxAncestors && kept < maxAncestryBytes; {
		p, err := read(dir)
		if err != nil {
			return chain, err
		}
		for _, entry := range p.environ {
			kept += len(entry) + 16
		}
		if chain = append(chain, p); p.parent == 0 {
			return chain, nil
		}
		parent, err := openProcess(p.parent)
		if err != nil {
			return chain, err
		}
		defer parent.Close()
		// Had the parent ended, and its pid gone to another, the child would have a new one.
		if again, err := readStatus(dir); err != nil || again.parent != p.parent {
			return chain, errors.Join(errors.New("an ancestor ended while it was read"), err)
		}
		dir = parent
	}
	return chain, errors.New("too many ancestors")
}
