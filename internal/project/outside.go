package project

import (
	"fmt"
	"path"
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
}

// Grantable reports whether granting HostPath to the repo makes the path work.
// A relative path is not: in a repo it starts from /repo, and leads elsewhere.
func (o OutsidePath) Grantable() bool {
	return o.Use == UseBind && path.IsAbs(o.Written) && o.Symlink == "" && o.Relative == ""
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
	switch {
	case o.Relative != "":
		return fmt.Sprintf("write it as %q", o.Relative)
	case o.Grantable():
		return fmt.Sprintf("%s, or as root add --grant %q (forks do not get it)", move, o.Grant())
	case o.Use == UseBind || o.Use == UseVolumeDevice:
		return fmt.Sprintf("%s, or bind it by that absolute path and as root add --grant %q", move, o.Grant())
	}
	return move
}
