package project

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"

	"al.essio.dev/pkg/shellescape"
)

// Use is what asks for a path.
type Use string

// The uses of a path in a compose project.
const (
	UseBind         Use = "bind"
	UseVolumeDevice Use = "volume device"
	UseEnvFile      Use = "env_file"
	UseLabelFile    Use = "label_file"
	UseSecret       Use = "secret file"
	UseConfig       Use = "config file"
	UseBuildContext Use = "build context"
	UseDockerfile   Use = "Dockerfile"
	UseInclude      Use = "include"
	UseComposeFile  Use = "compose file"
)

// OutsidePath is a path that the project asks for and a repo would not have.
type OutsidePath struct {
	Service  string // Empty for a file of the project as a whole.
	Use      Use
	Written  string // As the compose file has it, with variables filled in.
	HostPath string // What that means on this machine.
	ReadOnly bool
	Symlink  string // The link in the folder by which the path leaves it, if any.
	Relative string // How to write it instead, if HostPath is in fact inside the folder.

	inRepo string // Where it would lead in a repo.
}

// Grantable reports whether granting HostPath to the repo makes the path work.
// A relative path is not: in a repo it starts from /repo, and leads elsewhere.
func (o OutsidePath) Grantable() bool {
	return o.Use == UseBind && path.IsAbs(o.Written) && o.Symlink == "" && o.Relative == "" && !o.isSystem()
}

// Copyable reports whether Project.CopyIn makes the path work.
func (o OutsidePath) Copyable() bool {
	info, err := os.Stat(o.HostPath)
	return o.Use == UseBind && o.Relative == "" && !o.isSystem() && (err != nil || info.IsDir() || info.Mode().IsRegular())
}

// isSystem reports whether the path is, or has, a part of the host that no repo can be given.
func (o OutsidePath) isSystem() bool {
	overlaps := func(dir string) bool { return within(o.HostPath, dir) || within(dir, o.HostPath) }
	return slices.ContainsFunc([]string{"/proc", "/sys", "/dev", "/run/docker", "/run/containerd", "/var/run", "/var/lib/docker", "/var/lib/bulkhead"}, overlaps) ||
		slices.ContainsFunc([]string{"/usr", "/tmp", "/etc/docker"}, func(dir string) bool { return within(dir, o.HostPath) })
}

// Grant is the argument of --grant that gives the service what it asks for.
func (o OutsidePath) Grant() string {
	if o.ReadOnly {
		return o.HostPath + ":ro"
	}
	return o.HostPath
}

// String says what is wrong.
func (o OutsidePath) String() string {
	subject := fmt.Sprintf("the %s %q", o.Use, o.Written)
	if o.Service != "" {
		subject += fmt.Sprintf(" of service %q", o.Service)
	}
	switch {
	case o.Symlink != "" && o.Relative != "":
		return fmt.Sprintf("%s passes the symlink %q, which depends on where the folder is, and in a repo that is %s", subject, o.Symlink, repoDir)
	case o.Symlink != "":
		return fmt.Sprintf("%s leaves the folder by the symlink %q", subject, o.Symlink)
	case o.Relative != "":
		return fmt.Sprintf("%s depends on where the folder is, and in a repo that is %s", subject, repoDir)
	}
	return subject + " is outside the folder"
}

// Remedy says what to do about it.
func (o OutsidePath) Remedy() string {
	move := fmt.Sprintf("copy %q into the folder and use a relative path", o.HostPath)
	_, statErr := os.Stat(o.HostPath)
	switch isBind := o.Use == UseBind || o.Use == UseVolumeDevice; {
	case o.Relative != "":
		return fmt.Sprintf("write it as %q", o.Relative)
	case isBind && o.isSystem():
		return fmt.Sprintf("a repo cannot be given %q: remove that bind, or leave the service %q on the host's Docker", o.HostPath, o.Service)
	case o.Copyable() && statErr == nil:
		move = fmt.Sprintf("add --copy %s to bring it into the repo", shellescape.Quote(o.HostPath))
	case isBind && errors.Is(statErr, fs.ErrNotExist):
		move = fmt.Sprintf("%q does not exist, so use a relative path; or make it, and then add --copy %s", o.HostPath, shellescape.Quote(o.HostPath))
	case !isBind:
		return move
	}
	return move + o.orGrant()
}

func (o OutsidePath) orGrant() string {
	if o.Grantable() {
		return fmt.Sprintf(", or as root add --grant %s (forks do not get it)", shellescape.Quote(o.Grant()))
	}
	return fmt.Sprintf(", or bind it by that absolute path and as root add --grant %s", shellescape.Quote(o.Grant()))
}
