package daemon

import (
	"log/slog"
	"os"
	"os/exec"
	"strings"

	systemd "github.com/coreos/go-systemd/v22/daemon"
)

// announceReady tells systemd, if it started this process, that the control socket answers.
func announceReady() {
	if _, err := systemd.SdNotify(true, systemd.SdNotifyReady); err != nil {
		slog.Warn("notify systemd", "error", err)
	}
}

// closeForSignal leaves the cells running, unless the whole machine is going down.
func (d *daemon) closeForSignal() error {
	if !HasSystemd() {
		return d.repos.Close()
	}
	state, _ := exec.Command("systemctl", "is-system-running").Output() // It fails for every state but one.
	if strings.TrimSpace(string(state)) != "stopping" {
		return d.repos.Close()
	}
	slog.Info("the machine is going down: stopping every repo")
	return d.repos.ShutdownUnattended()
}

// HasSystemd reports whether systemd runs this host.
func HasSystemd() bool {
	_, err := os.Stat("/run/systemd/system")
	return err == nil
}
