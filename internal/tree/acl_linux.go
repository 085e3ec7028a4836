package tree

import (
	"errors"

	"golang.org/x/sys/unix"
)

// ACL names one of the two lists that a file or folder may have. Where there is an AccessACL, the
// group's bits of the mode are its mask: a copy of the mode alone would give them to the whole group.
type ACL string

// The lists. A folder's DefaultACL goes to what is made in it.
const (
	AccessACL  ACL = "system.posix_acl_access"
	DefaultACL ACL = "system.posix_acl_default"
)

// Of returns the list as the kernel encodes it, or nil if the open file has none.
func (a ACL) Of(fd int) ([]byte, error) {
	size, err := unix.Fgetxattr(fd, string(a), nil)
	if err != nil {
		return nil, unlessNone(err)
	}
	list := make([]byte, size)
	size, err = unix.Fgetxattr(fd, string(a), list)
	return list[:max(0, size)], err
}

// Set gives the open file that list, or none for nil. A chmod afterwards sets the mask.
func (a ACL) Set(fd int, list []byte) error {
	if list == nil {
		return unlessNone(unix.Fremovexattr(fd, string(a)))
	}
	return unix.Fsetxattr(fd, string(a), list, 0)
}

func unlessNone(err error) error {
	if errors.Is(err, unix.ENODATA) || errors.Is(err, unix.ENOTSUP) {
		return nil
	}
	return err
}
