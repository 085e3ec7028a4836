package seed

import (
	"path"

	"al.essio.dev/pkg/shellescape"

	"bulkhead/internal/pathutil"
)

// CopiesDir is the folder in /repo that has the paths that were copied in from elsewhere on the host.
const CopiesDir = ".bulkhead-copies"

// Origin is what a repo keeps about the place that its project came from.
type Origin struct {
	Aliases Aliases  `json:"aliases,omitempty"`
	Stopped *Stopped `json:"stopped,omitempty"`
}

// Aliases map paths that a project's files name, and that a repo does not have, to paths in /repo.
// One that starts with ~ is beneath the home folder.
type Aliases map[string]string

// Apply returns the path in /repo that a clean path stands for, or else that path.
func (a Aliases) Apply(name string) string {
	for dir := name; dir != "/" && dir != "."; dir = path.Dir(dir) {
		if target, found := a[dir]; found {
			return target + name[len(dir):]
		}
	}
	return name
}

// CanLink reports whether a sandbox can have a symlink at an alias, so that compose itself finds files by it.
func CanLink(alias string) bool {
	for _, own := range []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/proc", "/sys", "/dev", "/run", "/var/run", "/.bulkhead", "/repo", "/home/sandbox"} {
		if pathutil.Within(alias, own) || pathutil.Within(own, alias) {
			return false
		}
	}
	return path.IsAbs(alias) && path.Clean(alias) == alias && alias != "/" && alias != "/tmp" && alias != "/var/tmp"
}

// Stopped are the containers that a move stopped at another Docker, in the order in which to start them.
type Stopped struct {
	Host       string   `json:"host"`
	Containers []string `json:"containers"`
	// Always are those whose restart policy was `always`, and is now `unless-stopped`.
	Always []string `json:"always,omitempty"`
}

// StartCommand returns a line for a shell that puts them back as they were.
func (s Stopped) StartCommand() string {
	command := shellescape.QuoteCommand(append([]string{"docker", "-H", s.Host, "start"}, s.Containers...))
	if len(s.Always) > 0 {
		command += " && " + shellescape.QuoteCommand(append([]string{"docker", "-H", s.Host, "update", "--restart", "always"}, s.Always...))
	}
	return command
}
