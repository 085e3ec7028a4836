package seed

import (
	"archive/tar"
	"fmt"
	"os"
	"slices"
	"strings"
)

const (
	userPrefix   = "user."
	aclPrefix    = "system.posix_acl_"
	capabilities = "security.capability"
	// plainCapabilities is the size of those that are not tied to one user namespace of the source.
	plainCapabilities = 20
	// maxUserXattrs is for one file, and more than an image has room for.
	maxUserXattrs  = 64 << 10
	xattrsTooLarge = "extended attributes that are too large for a repo were left out"
)

// xattr is an extended attribute.
type xattr struct{ Name, Value []byte }

// isKept holds for what root in a container could set by itself. Capabilities, like the setuid
// bit, count only in a container's volumes: the host and /repo have the image nosuid.
func (x xattr) isKept() bool {
	name := string(x.Name)
	return name == aclPrefix+"access" || name == aclPrefix+"default" || strings.HasPrefix(name, userPrefix) ||
		name == capabilities && len(x.Value) == plainCapabilities
}

// kept warns of the others by name, but for SELinux's labels, which each host gives anew.
// Users' own attributes go last, so that they take no room that the others need.
func (w *Writer) kept(xattrs []xattr, path string) []xattr {
	var needed, users []xattr
	size := 0
	for _, x := range xattrs {
		switch name := string(x.Name); {
		case name == "security.selinux":
		case !x.isKept():
			w.notes.add(fmt.Sprintf("the extended attribute %q was left out", name), path)
		case !strings.HasPrefix(name, userPrefix):
			needed = append(needed, x)
		case size+len(x.Name)+len(x.Value) > maxUserXattrs:
			w.notes.add(xattrsTooLarge, path)
		default:
			users, size = append(users, x), size+len(x.Name)+len(x.Value)+32
		}
	}
	return append(needed, users...)
}

// xattrsInVolume completes what Docker's archive has, which is capabilities alone, from the volume's
// own folder. known is false if that is not at hand, or has another file.
func xattrsInVolume(folder *os.Root, header *tar.Header, name string) (xattrs []xattr, known bool) {
	if header.Typeflag != tar.TypeReg && header.Typeflag != tar.TypeDir {
		return nil, true
	}
	if folder != nil {
		if file, err := folder.OpenFile(name, os.O_RDONLY|neverBlock, 0); err == nil {
			defer file.Close()
			if info, err := file.Stat(); err == nil && info.ModTime().Sub(header.ModTime).Abs().Seconds() <= 1 {
				xattrs, err = readXattrs(file)
				known = err == nil
			}
		}
	}
	if value, has := header.PAXRecords["SCHILY.xattr."+capabilities]; has { // As containers see them.
		xattrs = slices.DeleteFunc(xattrs, func(x xattr) bool { return string(x.Name) == capabilities })
		xattrs = append(xattrs, xattr{[]byte(capabilities), []byte(value)})
	}
	return xattrs, known
}
