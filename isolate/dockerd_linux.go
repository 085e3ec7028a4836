package isolate

import (
	"encoding/json"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"bulkhead/isolate/dockerconf"
	"bulkhead/isolate/plan"
)

// dockerSettings writes dockerd's configuration. The files can hold credentials, and no container may bind them.
func (t *tree) dockerSettings(spec CellSpec) {
	config := path.Join(dockerconf.HostDir, "daemon.json")
	t.create(config, func(local string) error {
		content, err := spec.Docker.DaemonJSON(dockerdConfig, spec.HostAddress)
		if err != nil {
			return err
		}
		return os.WriteFile(local, content, 0o644)
	})
	environment, _ := json.Marshal(spec.Docker.Environment()) // Strings always encode.
	t.file(plan.DockerdEnvFile, string(environment), 0o600)
	for name, content := range spec.Docker.Certificates() {
		t.file(path.Join(dockerconf.HostDir, "certs.d", name), content, 0o600)
	}
}

// unlockBindable gives what containers commonly bind read-only a mount without nosuid and nodev. Those flags would be
// locked, and `docker cp` remounts such a bind without them. There is no program and no device among these files.
func (t *tree) unlockBindable() {
	for _, name := range []string{proxySocket, "/etc/localtime", "/etc/timezone", "/usr/share/zoneinfo"} {
		if info, err := os.Lstat("." + name); err == nil && info.Mode()&os.ModeSymlink == 0 {
			t.bind(name, "."+name, unix.MountAttr{Attr_clr: inert})
		}
	}
}
