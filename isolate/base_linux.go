package isolate

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"bulkhead/isolate/plan"
)

// SearchPath is where programs are found in cells and sandboxes, which see
// nothing of the host but /usr.
const SearchPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// sharedFromHost is all that cells and sandboxes see of the host: programs and
// the public files that those need. A path that the host lacks is left out.
var sharedFromHost = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64",
	"/etc/alternatives", "/etc/ld.so.cache", "/etc/protocols", "/etc/services", "/etc/terminfo", "/etc/inputrc",
	"/etc/ssl/certs", "/etc/pki/ca-trust", "/etc/pki/tls/certs",
}

// base adds what cells and sandboxes have in common.
func (t *tree) base(spec CellSpec) {
	for _, path := range sharedFromHost {
		if target, err := os.Readlink(path); err == nil {
			t.symlink(path, target)
		} else if _, err := os.Stat(path); err == nil {
			t.bind(path, path, unix.MountAttr{Attr_set: readOnly})
		}
	}
	// Copies, since the originals are often links into places that are not here.
	for _, path := range []string{"/etc/localtime", "/etc/timezone", "/etc/os-release"} {
		content, _ := os.ReadFile(path) // An empty time zone file means UTC.
		t.file(path, string(content), 0o644)
	}
	t.file("/etc/passwd", fmt.Sprintf("root:x:0:0::/root:/bin/sh\nsandbox:x:%d:%[1]d::%s:/bin/bash\nnobody:x:65534:65534::/:/bin/false\n", plan.SandboxID, plan.Home), 0o644)
	t.file("/etc/group", fmt.Sprintf("root:x:0:\ntty:x:5:\nsandbox:x:%d:\nnogroup:x:65534:\n", plan.SandboxID), 0o644)
	t.file("/etc/hosts", "127.0.0.1 localhost "+spec.Hostname+"\n::1 localhost\n", 0o644)
	t.file("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n", 0o644)
	t.file("/etc/resolv.conf", spec.ResolvConf, 0o644)
	t.trust(spec.Authority)
	t.bind(plan.Program, spec.Program, unix.MountAttr{Attr_set: readOnly})

	for _, device := range basicDevices {
		t.bind(device, device, unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSUID})
	}
	t.mount("/dev/pts", "devpts", unix.MS_NOEXEC, "newinstance,ptmxmode=0666,mode=0620")
	t.symlink("/dev/ptmx", "pts/ptmx")
	t.symlink("/dev/fd", "/proc/self/fd")
	for fd, name := range []string{"/dev/stdin", "/dev/stdout", "/dev/stderr"} {
		t.symlink(name, fmt.Sprintf("/proc/self/fd/%d", fd))
	}
	t.tmpfs("/dev/shm", "mode=1777,size=256m")
	t.tmpfs("/tmp", "mode=1777,size=25%")
	t.tmpfs("/var/tmp", "mode=1777,size=25%") // A link would send a grant beneath it to the host's /tmp.
	t.symlink("/var/run", "/run")
	t.dir("/proc")
	t.dir("/sys")
}
