package main

import (
	"crypto/rand"
	"strings"

	"bulkhead/bench/internal/measure"
)

// command is one row of the first table. In its line NEW stands for a word that has not been used,
// and DIGEST for that of the fork's diff.
type command struct {
	title, line string
	// tool is its name in MCP, if it has one.
	tool string
	// before and after are commands that are not timed.
	before, after string
	slow          bool
	// local commands take no -m.
	local bool
}

func commands() []command {
	const forkExtra, deleteExtra = "repo fork --parent GRAND --tag extra --no-start", "repo delete --name GRAND:extra"
	return []command{
		{title: "`repo list`", line: "repo list", tool: "repo_list"},
		{title: "`repo status`", line: "repo status --name FORK", tool: "repo_status"},
		{title: "`term connect -c true`", line: "term connect --repo FORK --command true", tool: "repo_exec"},
		{title: "`repo create`", line: "repo create --name extra --scratch --no-encrypt", after: "repo delete extra --purge"},
		{title: "`repo fork --no-start`", line: forkExtra, tool: "repo_fork", after: deleteExtra},
		{title: "`repo delete`", line: deleteExtra, tool: "repo_delete", before: forkExtra},
		{title: "`repo renew`", line: "repo renew --name FORK", tool: "repo_renew"},
		{title: "`repo checkpoint`", line: "repo checkpoint --name FORK", tool: "repo_checkpoint"},
		{title: "`repo checkpoints`", line: "repo checkpoints --name GRAND", tool: "repo_checkpoints"},
		{title: "`repo diff`", line: "repo diff --name FORK", tool: "repo_diff", slow: true},
		{title: "`repo report`", line: "repo report --name FORK", tool: "repo_report", slow: true},
		{title: "`repo sync --push` of one file", line: "repo sync --name FORK --push /etc/passwd --path NEW"},
		{title: "`repo apply`", line: "repo apply --name FORK --digest DIGEST", before: "term connect FORK -c echo>note$RANDOM", slow: true},
		{title: "`agent -- true`", line: "agent --repo FORK -- true", slow: true},
		{title: "`repo secret list`", line: "repo secret list --name GRAND", tool: "repo_secret_list"},
		{title: "`repo secret get`", line: "repo secret get --name GRAND --key PASSWORD_1", tool: "repo_secret_get"},
		{title: "`repo secret set`", line: "repo secret set --name GRAND --key PASSWORD_1 --value NEW --rotate-secret"},
		{title: "`repo secret scan`", line: "repo secret scan --name GRAND"},
		{title: "`egress log`", line: "egress log --name FORK", tool: "egress_log"},
		{title: "`egress allow`", line: "egress allow FORK NEW.example.org"},
		{title: "`policy status`", line: "policy status"},
		{title: "`policy eval`", line: "policy eval -- docker run --rm busybox true", local: true},
		{title: "`approval list`", line: "approval list --all"},
		{title: "`freeze`", line: "freeze", after: "thaw"},
		{title: "`thaw`", line: "thaw", before: "freeze"},
		{title: "`repo share`", line: "repo share FORK --with nobody", after: "repo share FORK --with nobody --remove"},
		{title: "`repo preview`", line: "repo preview FORK --port 8080", after: "repo preview FORK --revoke"},
		{title: "`repo fetch`", line: "repo fetch FORK --branch NEW"},
		{title: "`term list`", line: "term list", tool: "term_list"},
		{title: "`host-key export`", line: "host-key export"},
		{title: "`mirror plan`", line: "mirror plan --from-repo GRAND", slow: true},
		{title: "`mirror create`", line: "mirror create extra --from-repo GRAND --no-encrypt", after: "repo delete extra --confirm extra", slow: true},
		{title: "`repo export`", line: "repo export GRAND --to ../NEW", before: "repo down GRAND", after: "repo up GRAND", slow: true},
		{title: "`audit log`", line: "audit log", slow: true},
		{title: "`audit log -o json`", line: "audit log -o json", slow: true},
		{title: "`audit log --repo`", line: "audit log --repo app-17", slow: true},
		{title: "`audit log --verdict denied`", line: "audit log --verdict denied", slow: true},
		{title: "`audit verify`", line: "audit verify", slow: true},
		{title: "`repo up` of a running grand", line: "repo up --name GRAND", slow: true},
		{title: "`repo down`", line: "repo down --name FORK", tool: "repo_down", after: "repo up FORK", slow: true},
		{title: "`repo reset`", line: "repo reset --name FORK", tool: "repo_reset", slow: true},
	}
}

// timeCommands returns the times of each command through each door that has it.
func timeCommands(h host, doors *doors, commands []command) (times [][]float64, _ error) {
	for _, c := range commands {
		contenders := []measure.Contender{c.through(h, locally)}
		if !c.local {
			contenders = append(contenders, c.through(h, overSSH))
		}
		if c.tool != "" {
			contenders = append(contenders, c.through(h, doors.asTool(c.tool)))
		}
		medians, err := measure.Medians(roundsFor(c.slow), contenders...)
		if err != nil {
			return nil, err
		}
		times = append(times, medians)
	}
	return times, nil
}

func (c command) through(h host, enter door) measure.Contender {
	aside := func(line string) error {
		if line == "" {
			return nil
		}
		return locally(strings.Fields(h.expand(line)))
	}
	return func(round int) (float64, error) {
		if err := aside(c.before); err != nil {
			return 0, err
		}
		words, err := c.words(h)
		if err != nil {
			return 0, err
		}
		took, err := measure.Timed(func(int) error { return enter(words) })(round)
		if err != nil {
			return 0, err
		}
		return took, aside(c.after)
	}
}

func (c command) words(h host) (_ []string, err error) {
	var digest string
	if strings.Contains(c.line, "DIGEST") {
		digest, err = measure.Shell(h.expand(`bulkhead repo diff FORK --stat | sed -n 's/^Digest: //p'`))
	}
	return strings.Fields(strings.NewReplacer("NEW", strings.ToLower(rand.Text()), "DIGEST", digest).Replace(h.expand(c.line))), err
}
