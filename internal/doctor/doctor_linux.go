package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"bulkhead/forkctl"
	"bulkhead/forkctl/volume"
	"bulkhead/internal/api"
	"bulkhead/internal/pathutil"
	"bulkhead/isolate"
	"bulkhead/isolate/cgroup"
	"bulkhead/isolate/thread"
)

// Run checks the host without changing it.
func Run() []Check {
	var checks []Check
	here := thisHost()
	upgradeKernel := here.upgrade("kernel") + " && reboot"
	check := func(name string, err error, fix, without string) {
		if err == nil {
			checks = append(checks, Check{Name: name})
		} else {
			checks = append(checks, Check{name, err.Error(), fix, without})
		}
	}
	check("kernel", kernelIsRecent(), upgradeKernel, "")
	check("user namespaces", userNamespaces(), "sysctl -w user.max_user_namespaces=65536", "")
	_, err := cgroup.Own()
	check("cgroups", err, "mount -t cgroup2 cgroup2 /sys/fs/cgroup", "")
	check("seccomp", exists("/proc/sys/kernel/seccomp"), upgradeKernel, "")
	check("loop devices", exists("/dev/loop-control"), "modprobe loop", "")
	for _, filesystem := range []string{"ext4", "overlay"} {
		check(filesystem, hasFilesystem(filesystem), "modprobe "+filesystem, "")
	}
	check("btrfs", hasFilesystem("btrfs"), "modprobe btrfs", "a pool on XFS works")
	if os.Geteuid() == 0 {
		check("veth", inNewNetwork(addLink(&netlink.Veth{LinkAttrs: probeLink(), PeerName: "peer"})), "modprobe veth", "")
		check("bridge", inNewNetwork(addLink(&netlink.Bridge{LinkAttrs: probeLink()})), "modprobe bridge", "")
		if nft, err := exec.LookPath("nft"); err == nil {
			check("nftables", inNewNetwork(exec.Command(nft, "add table inet probe").Run), "modprobe nf_tables", "")
		}
		if err := inNewNetwork(tryDockersRules); !errors.Is(err, exec.ErrNotFound) {
			check("iptables rules", err, "modprobe -a nft_compat xt_nat xt_addrtype xt_conntrack xt_MASQUERADE; reboot if the kernel was upgraded", "")
		}
	} else {
		check("networking", errors.New("only root can check it"), "sudo bulkhead doctor", "it may be fine")
	}
	if err := volume.CanEncrypt(); !errors.Is(err, exec.ErrNotFound) {
		check("dm-crypt", err, "modprobe dm-crypt", "repos made with --no-encrypt work")
	}

	_, err = CellProgram()
	check("bulkhead-cell", err, "make install", "")
	for _, p := range []struct{ program, without string }{
		{"dockerd", ""}, {"containerd", ""}, {"runc", ""}, {"docker", ""}, {"iptables", ""}, {"nft", ""}, {"bash", ""}, {"mkfs.ext4", ""},
		{"mkfs.btrfs", "a pool in an existing folder works"},
		{"cryptsetup", "repos made with --no-encrypt work"},
	} {
		check(p.program, underUsr(inSearchPath(p.program)...), here.install(p.program), p.without)
	}
	if version, err := output("dockerd", "--version"); !errors.Is(err, exec.ErrNotFound) {
		check("Docker's version", cmp.Or(err, checkDockerVersion(version)), here.upgrade("dockerd"), "")
	}
	_, err = exec.LookPath("restic")
	check("restic", err, here.install("restic"), "all but backups works")
	check("compose", underUsr(append(inSearchPath("docker-compose"), pluginPaths("compose")...)...), here.install("compose"), "")
	check("buildx", underUsr(pluginPaths("buildx")...), here.install("buildx"), "sandboxes and hooks can use the classic builder")
	check("pool space", forkctl.CheckRoom(api.RunDir()), "free space on its disk, raise pool.max_size, or delete forks", "grands can write until it is full")
	return checks
}

// CellProgram finds bulkhead-cell: beside this program, or in libexec next to its folder.
func CellProgram() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	dir := filepath.Dir(self)
	for _, path := range []string{filepath.Join(dir, "bulkhead-cell"), filepath.Join(dir, "../libexec/bulkhead/bulkhead-cell")} {
		info, err := os.Stat(path)
		if err != nil {
			continue
		}
		if info.Mode().Perm()&0o005 != 0o005 {
			return "", fmt.Errorf("%s must be executable for every user: chmod a+rx %[1]s", path)
		}
		return path, nil
	}
	return "", fmt.Errorf("bulkhead-cell is not beside %s: %w", self, exec.ErrNotFound)
}

func inSearchPath(program string) (paths []string) {
	for _, dir := range filepath.SplitList(isolate.SearchPath) {
		paths = append(paths, filepath.Join(dir, program))
	}
	return paths
}

// underUsr wants one of the paths to be a program that cells and sandboxes can see.
func underUsr(paths ...string) error {
	problem := errors.New("not installed")
	for _, path := range paths {
		if _, err := exec.LookPath(path); err != nil {
			continue
		}
		actual, _ := filepath.EvalSymlinks(path) // It was just found.
		if slices.ContainsFunc([]string{"/usr", "/bin", "/sbin"}, func(dir string) bool { return pathutil.Within(actual, dir) }) {
			return nil
		}
		problem = fmt.Errorf("%s leads to %s, and cells see only /usr", path, actual)
	}
	return problem
}

func kernelRelease() string {
	var name unix.Utsname
	_ = unix.Uname(&name) // It cannot fail.
	return unix.ByteSliceToString(name.Release[:])
}

// kernelIsRecent wants the first kernel whose overlay takes idmapped layers.
func kernelIsRecent() error {
	var major, minor int
	if _, err := fmt.Sscanf(kernelRelease(), "%d.%d", &major, &minor); err != nil || major < 5 || major == 5 && minor < 19 {
		return fmt.Errorf("Linux %s is older than 5.19", kernelRelease()) //nolint:staticcheck // A name.
	}
	return nil
}

func userNamespaces() error {
	limit, err := os.ReadFile("/proc/sys/user/max_user_namespaces")
	if err != nil || strings.TrimSpace(string(limit)) == "0" {
		return errors.New("switched off")
	}
	return nil
}

func exists(path string) error {
	if _, err := os.Stat(path); err != nil {
		return fmt.Errorf("there is no %s", path)
	}
	return nil
}

// hasFilesystem accepts one that the kernel has, or can load.
func hasFilesystem(name string) error {
	known, _ := os.ReadFile("/proc/filesystems")
	loadable, _ := os.ReadFile(filepath.Join("/lib/modules", kernelRelease(), "modules.dep"))
	if slices.Contains(strings.Fields(string(known)), name) || strings.Contains(string(loadable), "/"+name+".ko") {
		return nil
	}
	return errors.New("the kernel does not have it")
}

// inNewNetwork tries something in a network namespace that ends with it.
func inNewNetwork(probe func() error) error {
	return thread.Disposable(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("make a network namespace: %w", err)
		}
		return probe()
	})
}

func addLink(link netlink.Link) func() error { return func() error { return netlink.LinkAdd(link) } }

func probeLink() netlink.LinkAttrs {
	attributes := netlink.NewLinkAttrs()
	attributes.Name = "probe"
	return attributes
}
