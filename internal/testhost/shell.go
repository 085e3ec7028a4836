package testhost

import (
	"encoding/binary"
	"os/exec"
	"testing"
)

// Shell runs a bash script in dir, which must succeed, and returns all that it printed.
func Shell(t testing.TB, dir, script string) string {
	t.Helper()
	cmd := exec.Command("bash", "-ec", script)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

// ACL encodes user::rwx user:USER:r-- group::--- mask::r-x other::--- as the kernel does.
func ACL(user uint32) string {
	const nobody = "\xff\xff\xff\xff"
	return "\x02\x00\x00\x00" + "\x01\x00\x07\x00" + nobody + "\x02\x00\x04\x00" + string(binary.LittleEndian.AppendUint32(nil, user)) +
		"\x04\x00\x00\x00" + nobody + "\x10\x00\x05\x00" + nobody + "\x20\x00\x00\x00" + nobody
}
