package seed

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// readXattrs returns all of a file's extended attributes.
func readXattrs(file *os.File) (xattrs []xattr, _ error) {
	fd := int(file.Fd())
	names, err := sized(func(into []byte) (int, error) { return unix.Flistxattr(fd, into) })
	if err != nil && !errors.Is(err, unix.ENOTSUP) {
		return nil, fmt.Errorf("list its extended attributes: %w", err)
	}
	for name := range bytes.FieldsFuncSeq(names, func(r rune) bool { return r == 0 }) {
		value, err := sized(func(into []byte) (int, error) { return unix.Fgetxattr(fd, string(name), into) })
		if err != nil {
			return nil, fmt.Errorf("read its extended attribute %q: %w", name, err)
		}
		xattrs = append(xattrs, xattr{name, value})
	}
	return xattrs, nil
}

func sized(read func(into []byte) (int, error)) ([]byte, error) {
	size, err := read(nil)
	if err != nil || size == 0 {
		return nil, err
	}
	content := make([]byte, size)
	size, err = read(content)
	return content[:max(0, size)], err
}

// setXattrs comes after chown, which clears capabilities. A file is of no use without its ACL
// or its capabilities; of any other attribute that cannot be kept, note is told.
func setXattrs(fd int, xattrs []xattr, note func(cause string)) error {
	for _, x := range xattrs {
		name := string(x.Name)
		if !x.isKept() {
			return fmt.Errorf("%w: the extended attribute %.100q is not one that is copied", ErrMalformed, name)
		}
		err := unix.Fsetxattr(fd, name, x.Value, 0)
		switch {
		case err != nil && strings.HasPrefix(name, userPrefix):
			note(xattrsTooLarge)
		case err != nil:
			return fmt.Errorf("set its %s: %w", name, err)
		case strings.HasPrefix(name, aclPrefix) && namesLargeID(x.Value):
			note(fmt.Sprintf("a repo has ids up to %d, so ACL entries for larger ones apply to nobody", MaxOwner))
		}
	}
	return nil
}

// namesLargeID reads an ACL that the kernel has taken: a version, and entries of a tag, rights and an id.
func namesLargeID(acl []byte) bool {
	const header, entrySize, noID = 4, 8, 1<<32 - 1
	for entry := range slices.Chunk(acl[min(header, len(acl)):], entrySize) {
		if len(entry) < entrySize {
			break
		}
		if id := binary.LittleEndian.Uint32(entry[4:]); id > MaxOwner && id != noID {
			return true
		}
	}
	return false
}
