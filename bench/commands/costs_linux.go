package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"bulkhead/bench/internal/measure"
	"bulkhead/internal/api"
	"bulkhead/isolate/thread"
)

// idleSpan covers three turns of the daemon's housekeeping.
const idleSpan = 6 * time.Second

type cost struct {
	title, unit string
	figure      float64
}

// costs are those of the daemon, which has by now run every command, and of the client with the longest output.
func (h host) costs() ([]cost, error) {
	pid, err := daemonPID()
	if err != nil {
		return nil, err
	}
	peak := memory(pid, "VmHWM")
	start, err := measure.Medians(roundsFor(true), func(round int) (float64, error) {
		if err := stopDaemon(); err != nil {
			return 0, err
		}
		return measure.Timed(func(int) error { return locally([]string{"repo", "list"}) })(round)
	})
	if err != nil {
		return nil, err
	}
	client, clientErr := peakOfClient("audit", "log", "-o", "json")
	pid, err = daemonPID()
	before, beforeErr := cpuTime(pid)
	time.Sleep(idleSpan)
	after, afterErr := cpuTime(pid)
	return []cost{
		{"The daemon's start, to the end of `repo list`", "ms", start[0]},
		{"Its CPU when idle", "%", 100 * float64(after-before) / float64(idleSpan)},
		{"Its memory when idle", "MiB", memory(pid, "RssAnon")},
		{"Its peak memory, with its program's pages", "MiB", peak},
		{"That of `audit log -o json`", "MiB", client},
	}, errors.Join(clientErr, err, beforeErr, afterErr)
}

func daemonPID() (pid int, _ error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: api.ControlSocket()})
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	err = thread.WithFD(conn, func(fd int) error {
		peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		pid = int(peer.Pid)
		return err
	})
	return pid, err
}

// stopDaemon leaves the cells running, as an upgrade does.
func stopDaemon() error {
	pid, err := daemonPID()
	if err != nil {
		return err
	}
	_, err = measure.Shell(`kill "$1"; flock -w 60 "$BULKHEAD_RUNDIR/daemon.lock" true`, fmt.Sprint(pid))
	return err
}

func cpuTime(pid int) (time.Duration, error) {
	var used unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|2), &used) // As clock_getcpuclockid names a process's clock.
	return time.Duration(used.Nano()), err
}

// memory returns a field of a process's status in MiB, or 0 once it has ended.
func memory(pid int, field string) float64 {
	var kibibytes float64
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), field+":")
	_, _ = fmt.Sscan(rest, &kibibytes)
	return kibibytes / 1024
}

// peakOfClient looks while the command prints: the kernel's own account at its end includes this process's peak.
func peakOfClient(words ...string) (peak float64, _ error) {
	cmd := exec.Command("bulkhead", words...)
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return 0, err
	}
	for chunk := make([]byte, 64<<10); err == nil; _, err = output.Read(chunk) {
		peak = max(peak, memory(cmd.Process.Pid, "VmHWM"))
	}
	return peak, cmd.Wait()
}
