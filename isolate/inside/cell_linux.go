package inside

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"bulkhead/isolate/cgroup"
	"bulkhead/isolate/plan"
	"bulkhead/isolate/seccomp"
)

func startCell(cell plan.Cell, _ *os.File) (*os.Process, error) {
	err := inOrder(
		// Not part of the clone: by now the daemon has moved us to the cell's cgroup.
		step{"make a cgroup namespace", func() error { return unix.Unshare(unix.CLONE_NEWCGROUP) }},
		step{"enter the cell", func() error {
			return enterRoot(cell.Hostname, func() error { return mountKernelViews(cell.Cgroups) })
		}},
		step{"share mounts", func() error { return unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, "") }},
		step{"make room for containers' cgroups", func() error { _, err := cgroup.Branch(); return err }},
		step{"filter system calls", seccomp.ConfineCell},
	)
	if err != nil {
		return nil, err
	}
	listener := os.NewFile(plan.DockerListenerFD, "docker")
	defer listener.Close()
	stopping := make(chan os.Signal, 1)
	signal.Notify(stopping, unix.SIGTERM)
	dockerd, err := os.StartProcess(plan.Program, []string{plan.RoleDockerd}, &os.ProcAttr{
		Files: []*os.File{os.Stdin, os.Stdout, os.Stderr, listener},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
	if err == nil {
		go func() {
			<-stopping
			killWhenAlone(dockerd)
		}()
	}
	return dockerd, err
}

// killWhenAlone ends a stopping dockerd once the cell has no other process. dockerd stops containerd
// last of all, and then sleeps for a second before it looks whether that has worked.
func killWhenAlone(dockerd *os.Process) {
	const thisAndDockerd = 2
	for range time.Tick(20 * time.Millisecond) {
		if processes, _ := filepath.Glob("/proc/[0-9]*"); len(processes) == thisAndDockerd { // The pattern is well formed.
			_ = dockerd.Kill() // It may have ended.
			return
		}
	}
}

func mountKernelViews(cgroups []cgroup.Hierarchy) error {
	return inOrder(
		step{"mount /sys", func() error { return unix.Mount("sysfs", "sys", "sysfs", kernelFSFlags, "") }},
		step{"mount cgroups", func() error { return cgroup.Mount(".", cgroups) }},
	)
}

// execDockerd is a process of its own because socket activation wants the
// receiver's pid in the environment.
func execDockerd() error {
	dockerd, err := exec.LookPath("dockerd")
	if err != nil {
		return err
	}
	var settings plan.Runtime
	if err := readJSON(plan.RuntimeFile, &settings); err != nil {
		return err
	}
	if settings.IsFork { // Here and not in the daemon, which opens no database that a cell has written.
		ctx, cancel := context.WithTimeout(context.Background(), forgetLimit)
		defer cancel()
		if err := forgetEndpointsApart(ctx, networkStore); err != nil {
			fmt.Fprintln(os.Stderr, "bulkhead-cell: dockerd will clear its old endpoints itself:", err)
		}
	}
	if err := addBuilderRunc(); err != nil {
		return err
	}
	var proxies []string
	if err := readJSON(plan.DockerdEnvFile, &proxies); err != nil {
		return err
	}
	env := append(plan.WithTrust(append(os.Environ(), proxies...)), "LISTEN_FDS=1", "LISTEN_PID="+strconv.Itoa(os.Getpid()))
	args := []string{"dockerd", "--host", "fd://"}
	if proxy, err := exec.LookPath("docker-proxy"); err == nil { // A newer dockerd would look in /usr/libexec first.
		args = append(args, "--userland-proxy-path", proxy)
	}
	return syscall.Exec(dockerd, args, env)
}
