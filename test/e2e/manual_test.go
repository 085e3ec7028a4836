//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"al.essio.dev/pkg/shellescape"
)

// prelude makes the private host look like a reader's, who leaves a proxy running and goes on in another terminal.
// A proxy listens for approvals before it listens for Docker's clients, so that socket does not show it ready.
const prelude = `
sudo() { env "$@"; }
bulkhead() {
	case $* in
	'repo create '*) command bulkhead "$@" "$ENCRYPTION" ;;
	'proxy -'*)
		"$(type -P bulkhead)" "$@" &
		until [[ $(ss -Hlxp | grep -vF approvals.sock) == *"pid=$!,"* ]]; do kill -0 $! && sleep 0.1 || return; done ;;
	*) command bulkhead "$@" ;;
	esac
}
trap 'status=$?; kill $(jobs -p) 2>/dev/null || true; wait; exit $status' EXIT
`

// A step is a command of a console block, and lines that it prints.
type step struct {
	command string
	shown   []string
}

// manual runs one section of a page in one shell, after replacing each OLD=>NEW in it.
func manual(ts *script, args []string) {
	name, anchor, _ := strings.Cut(args[0], ":")
	p, err := readPage(name)
	ts.Check(err)
	program, steps := prelude, []step{}
	output := func(i int) string { return filepath.Join(ts.Getenv("HOME"), fmt.Sprint("printed-", i)) }
	for _, b := range edited(ts, p.sections[anchor], args[1:]) {
		switch {
		case b.saveAs != "":
			ts.Check(os.MkdirAll(filepath.Dir(ts.MkAbs(b.saveAs)), 0o755))
			ts.Check(os.WriteFile(ts.MkAbs(b.saveAs), []byte(b.text), 0o644))
		case b.language == "sh":
			program += b.text
		case b.language == "console":
			for _, s := range stepsOf(b.text) {
				program += s.inShell(output(len(steps)))
				steps = append(steps, s)
			}
		}
	}
	if program == prelude {
		ts.Fatalf("%s shows no commands", args[0])
	}
	ts.Check(ts.Exec("bash", "-e", "-o", "pipefail", "-c", program))
	for i, s := range steps {
		if printed := ts.ReadFile(output(i)); len(s.shown) > 0 && !s.pattern().MatchString(printed) {
			ts.Fatalf("the page shows\n%s\nbut %s printed\n%s", strings.Join(s.shown, "\n"), s.command, printed)
		}
	}
}

func edited(ts *script, blocks []block, edits []string) []block {
	for _, edit := range edits {
		old, replacement, _ := strings.Cut(edit, "=>")
		found := false
		for i, b := range blocks {
			found = found || strings.Contains(b.text, old)
			blocks[i].text = strings.ReplaceAll(b.text, old, replacement)
		}
		if !found {
			ts.Fatalf("the section no longer has %q", old)
		}
	}
	return blocks
}

func stepsOf(console string) (steps []step) {
	for line := range strings.Lines(console) {
		line = strings.TrimSuffix(line, "\n")
		if command, ok := strings.CutPrefix(line, "$ "); ok {
			steps = append(steps, step{command: command})
		} else {
			steps[len(steps)-1].shown = append(steps[len(steps)-1].shown, line)
		}
	}
	return steps
}

// inShell has the command fail if the page shows an error, and otherwise succeed.
func (s step) inShell(output string) string {
	want := "0"
	if strings.Contains(strings.ToLower(strings.Join(s.shown, "\n")), "error") {
		want = "1"
	}
	return fmt.Sprintf("failed=0; { %s\n} &>%s || failed=1; cat %[2]s; ((failed == %s))\n", s.command, shellescape.Quote(output), want)
}

// pattern matches output that has the shown lines in their order, with any text for "…".
func (s step) pattern() *regexp.Regexp {
	lines := regexp.QuoteMeta(strings.Join(s.shown, "\n"))
	return regexp.MustCompile("(?m)^" + strings.NewReplacer("…", ".*", "\n", `\.?$(?s:.*)^`).Replace(lines) + `\.?$`)
}
