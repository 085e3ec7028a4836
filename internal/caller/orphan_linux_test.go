package caller

import "testing"

func TestAnOverrideEndsWithItsSession(t *testing.T) {
	const given = OverrideVariable + "=shop"
	proc := func(command string, pid, session int, environ ...string) process {
		return process{status: status{pid: pid, session: session, command: command}, names: []string{command}, environ: environ}
	}
	systemd, shell := proc("systemd", 1, 1), proc("bash", 10, 10)
	for name, c := range map[string]struct {
		ancestors []process
		want      OverrideState
	}{
		"in a terminal":                 {[]process{proc("codex", 20, 10, given), shell, systemd}, Verified},
		"a server, while the agent is":  {[]process{proc("codex", 30, 30, given), proc("codex", 20, 10, given), shell, systemd}, Verified},
		"as the command of ssh":         {[]process{proc("codex", 20, 20, given), proc("sshd", 10, 10), systemd}, Verified},
		"in a shell of tmux":            {[]process{proc("codex", 20, 10, given), shell, proc("tmux", 5, 5), systemd}, Verified},
		"as a unit":                     {[]process{proc("codex", 20, 20, given, "SYSTEMD_EXEC_PID=20"), systemd}, Verified},
		"in a container that has it":    {[]process{proc("codex", 20, 20, given), proc("tini", 1, 1, given)}, Verified},
		"a server that was left":        {[]process{proc("codex", 30, 30, given), systemd}, Outlived},
		"left by a unit":                {[]process{proc("codex", 30, 30, given, "SYSTEMD_EXEC_PID=20"), systemd}, Outlived},
		"left to the user's systemd":    {[]process{proc("codex", 30, 30, given), proc("systemd", 5, 5), systemd}, Outlived},
		"left to a container's init":    {[]process{proc("codex", 30, 30, given), proc("tini", 5, 5), systemd}, Outlived},
		"left to any other reaper":      {[]process{proc("codex", 30, 29, given), proc("supervisor", 5, 5), systemd}, Outlived},
		"beneath a wrapper that's left": {[]process{proc("codex", 31, 30, given), proc("node", 30, 30, given), systemd}, Outlived},
	} {
		client := proc("bulkhead", 99, c.ancestors[0].session, given)
		got := Signs{Programs: []string{"codex"}}.judge(Identity{}, append([]process{client}, c.ancestors...), true).Override
		if got.State != c.want || (len(got.Repos) > 0) != (c.want == Verified) {
			t.Errorf("%s: %+v, want %s", name, got, c.want)
		}
	}
}
