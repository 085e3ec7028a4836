package isolate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"bulkhead/internal/pathutil"
	"bulkhead/isolate/dockerconf"
	"bulkhead/isolate/plan"
)

const (
	dataRoot     = plan.DataRoot
	proxySocket  = "/run/docker.sock"
	runtimeAlias = "/.bulkhead/" + plan.RoleRuntime
)

// dockerdConfig names the storage driver so that dockerd fails rather than
// fall back to one that copies every layer. It keeps images out of containerd's
// store, the default since Docker 29: scrubbing, diffs and secrets read Docker's own.
// By default Docker lets a container's log grow until the disk is full.
const dockerdConfig = `{
	"storage-driver": "overlay2",
	"features": {"containerd-snapshotter": false},
	"exec-opts": ["native.cgroupdriver=cgroupfs"],
	"default-runtime": "bulkhead",
	"runtimes": {"bulkhead": {"path": "` + runtimeAlias + `"}},
	"log-opts": {"max-size": "10m", "max-file": "3"},
	"log-level": "warn"
}`

// CellSpec describes one repo's cell.
type CellSpec struct {
	// ID names the cell's cgroup.
	ID string
	// Slot, from 1 to MaxSlot, picks the host ids. No two cells may share one.
	Slot     int
	Hostname string
	// Program is the path of bulkhead-cell.
	Program string
	// StateDir is a root-only folder for this cell's record and raw socket.
	StateDir string
	// DataDir, WorkingDir and HomeDir are dockerd's data-root, /repo and the
	// sandbox's home. On disk their owners count from 0.
	DataDir, WorkingDir, HomeDir string
	// LogFile takes dockerd's output. The cell can fill its filesystem.
	LogFile    string
	ResolvConf string
	Docker     dockerconf.Settings
	// HostAddress is where a cell with a link reaches the host.
	HostAddress netip.Addr
	// Authority is a CA, in PEM, for all in the cell to trust.
	Authority string
	Grants    []Grant
	// Withheld are host paths that no container may bind.
	Withheld []string
	// Limits is nil for production.
	Limits *Limits
}

// Grant is a host path that a cell sees at the same place.
type Grant struct {
	Path     string `json:"path"`
	ReadOnly bool   `json:"read_only"`
	// Source is where Path led when it was granted. A symlink put there since is not followed.
	Source string `json:"source"`
}

// Validate refuses a grant that would hide part of the cell's own tree.
func (g Grant) Validate() error {
	if !filepath.IsAbs(g.Path) || filepath.Clean(g.Path) != g.Path {
		return fmt.Errorf("%q is not a clean absolute path", g.Path)
	}
	if g.IsDevice() {
		return g.validateDevice()
	}
	for _, own := range []string{"/proc", "/sys", "/.bulkhead", "/run/docker", "/run/containerd", "/run/secrets", proxySocket, "/var/run", plan.WorkingDir, dataRoot} {
		if pathutil.Within(g.Path, own) || pathutil.Within(own, g.Path) {
			return fmt.Errorf("%s overlaps the cell's own %s", g.Path, own)
		}
	}
	for _, own := range []string{"/usr", "/tmp", "/etc/docker"} {
		if pathutil.Within(own, g.Path) {
			return fmt.Errorf("%s would hide the cell's own %s", g.Path, own)
		}
	}
	return nil
}

func (s CellSpec) rawSocket() string { return filepath.Join(s.StateDir, "raw") }

func (s CellSpec) home(user string) string { return filepath.Join(s.HomeDir, cmp.Or(user, "shared")) }

// cell builds a cell's root, and returns the socket that containers may bind.
func (t *tree) cell(spec CellSpec, idmap *os.File, hasDeviceFilter bool) *net.UnixListener {
	if spec.Limits == nil { // Made before a container can fill the image, so that a shell needs no space.
		_ = os.MkdirAll(spec.home(""), 0o700) // The sandbox tries again, and reports a failure.
	}
	t.base(spec)
	t.dir("/root")
	t.dockerSettings(spec)
	t.symlink(runtimeAlias, plan.Program)
	runtime := plan.Runtime{IsFork: spec.Limits != nil, Withheld: spec.Withheld, SetIDPaths: SetIDPaths(spec.Grants)}
	for _, grant := range spec.Grants {
		runtime.Granted = append(runtime.Granted, grant.Path)
	}
	settings, _ := json.Marshal(runtime) // Strings always encode.
	t.file(plan.RuntimeFile, string(settings), 0o644)
	t.unswappable("/run", unix.MS_NOSUID|unix.MS_NODEV, t.tmpfsOptions("mode=755,size=512m")) // Containers' specs are here, with their secrets.
	t.secrets()

	// The cell could not drop nosuid or nodev, and Docker 20.10's BuildKit remounts its layers
	// without them. Neither guards anything here: the ids are the cell's own, and no device
	// node gets into an image, since a cell cannot make one and an import leaves them out.
	data := idmapped(idmap, 0)
	data.Attr_clr = inert
	t.bind(dataRoot, spec.DataDir, data)

	// Docker keeps a bind's source as text and follows it at every start and
	// `docker cp`. With nosymfollow, a link swapped in later leads nowhere.
	working := idmapped(idmap, unix.MOUNT_ATTR_NOSYMFOLLOW)
	working.Attr_clr = inert // As above: `docker cp` remounts a read-only bind without them.
	t.bind(plan.WorkingDir, spec.WorkingDir, working)
	for _, grant := range spec.Grants {
		if grant.IsDevice() {
			continue
		}
		attributes := working
		if !hasDeviceFilter { // A host's folder can hold device nodes.
			attributes = idmapped(idmap, inert|unix.MOUNT_ATTR_NOSYMFOLLOW)
		}
		if grant.ReadOnly {
			attributes.Attr_set |= unix.MOUNT_ATTR_RDONLY
		}
		t.bindExactly(grant.Path, grant.Source, attributes)
	}
	for _, node := range spec.grantedDevices() {
		t.device(node)
	}
	listener := t.socket(proxySocket)
	t.unlockBindable()
	return listener
}
