package cli

import (
	"bytes"
	"errors"
	"os/exec"
	"strconv"

	"bulkhead/internal/api"
	"bulkhead/internal/daemon"
)

const unit = "bulkhead.service"

// hasUnit reports whether the daemon that this command wants is the installed service.
func hasUnit() bool {
	if !daemon.HasSystemd() || api.RunDir() != api.DefaultRunDir {
		return false
	}
	state := unitProperty("LoadState")
	return state != "" && state != "not-found"
}

// unitProperty returns "" if systemd does not say.
func unitProperty(name string) string {
	value, _ := exec.Command("systemctl", "show", "--value", "--property="+name, unit).Output()
	return string(bytes.TrimSpace(value))
}

// startUnit returns once the service answers, or else with its last error.
func startUnit() error {
	if api.Root() != api.DefaultRoot {
		return errors.New("the installed service does not see this BULKHEAD_ROOT: unset it, or set BULKHEAD_RUNDIR too")
	}
	said, err := exec.Command("systemctl", "start", unit).CombinedOutput()
	if err == nil || unitProperty("ExecMainStatus") == strconv.Itoa(exitDaemonRunning) {
		return nil
	}
	log, _ := exec.Command("journalctl", "--unit="+unit, "--since=-1min", "--output=cat").Output() // Without it, systemctl's words do.
	return lastLoggedError(log, errors.New(string(bytes.TrimSpace(said))))
}

// inOwnScope gives a command a cgroup in which it may make others, and which outlasts this login.
func inOwnScope(argv ...string) *exec.Cmd {
	if daemon.HasSystemd() {
		argv = append([]string{"systemd-run", "--scope", "--quiet", "--collect", "--description=Bulkhead",
			"--property=Delegate=yes", "--property=TasksMax=infinity", "--"}, argv...)
	}
	return exec.Command(argv[0], argv[1:]...)
}
