package execlog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"golang.org/x/sys/unix"
)

// maxLine is a little more than a transcript keeps, so that it shows the cut.
const maxLine = 17 << 10

// describe returns a call's command line, with the program's path in place of the name that the caller gave it.
// A search of PATH tries programs that do not exist.
func describe(n notification) (line string, exists bool) {
	process, from, args := fmt.Sprintf("/proc/%d/", n.pid), "cwd", n.args[:]
	if n.call == unix.SYS_EXECVEAT {
		if dir := int32(args[0]); dir != unix.AT_FDCWD {
			from = "fd/" + strconv.Itoa(int(dir))
		}
		args = args[1:]
	}
	memory, err := os.Open(process + "mem")
	if err != nil {
		return "(unreadable)", true
	}
	defer memory.Close()
	program := stringAt(memory, args[0])
	if program == "" || from != "cwd" && !path.IsAbs(program) {
		dir, _ := os.Readlink(process + from)
		program = path.Join(dir, program)
	} else if path.IsAbs(program) && isMissing(process+"root", program) {
		return "", false
	}
	line = shellescape.Quote(program)
	var pointer [strconv.IntSize / 8]byte
	for i := uint64(0); len(line) < maxLine; i++ {
		if _, err := memory.ReadAt(pointer[:], int64(args[1]+i*uint64(len(pointer)))); err != nil || pointer == [len(pointer)]byte{} {
			break
		}
		if i > 0 {
			line += " " + shellescape.Quote(stringAt(memory, binary.LittleEndian.Uint64(append(pointer[:], 0, 0, 0, 0))))
		}
	}
	return line, true
}

func stringAt(memory *os.File, address uint64) string {
	var text strings.Builder
	chunk := make([]byte, 256)
	for text.Len() < maxLine {
		n, _ := memory.ReadAt(chunk, int64(address)+int64(text.Len())) // It may end with its mapping.
		part, _, ended := bytes.Cut(chunk[:n], []byte{0})
		if text.Write(part); ended || n == 0 {
			break
		}
	}
	return text.String()
}

// isMissing errs toward false. A path through /proc/self is missing for this process, but not for the caller.
func isMissing(root, program string) bool {
	top, err := unix.Open(root, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(top)
	open := func(name string, resolve uint64) (int, error) {
		return unix.Openat2(top, name, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | resolve})
	}
	dir, name := path.Split(program)
	folder, err := open(dir, unix.RESOLVE_NO_SYMLINKS)
	if errors.Is(err, unix.ELOOP) {
		if folder, err = open(dir, 0); err != nil {
			return false
		}
	}
	if err != nil {
		return errors.Is(err, unix.ENOENT)
	}
	defer unix.Close(folder)
	return errors.Is(unix.Fstatat(folder, name, new(unix.Stat_t), unix.AT_SYMLINK_NOFOLLOW), unix.ENOENT)
}
