package agent

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

var (
	scriptSuffixes = []string{".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl"}
	// notCalled take files that may hold secrets, or are the sandbox's own.
	notCalled = []string{".", "source", "bulkhead", "docker"}
	// systemPath is the part of a sandbox's PATH that is the host's.
	systemPath = []string{"/usr/local/bin", "/usr/bin", "/bin"}
)

// addCalled adds the programs and scripts that shell code runs, as far as that shows without running it.
// Files that it only reads, writes or sources stay on the host.
func (p *Programs) addCalled(code string, variables ...string) {
	file, err := syntax.NewParser().Parse(strings.NewReader(code), "")
	if err != nil {
		return
	}
	config := &expand.Config{Env: expand.ListEnviron(append(os.Environ(), variables...)...), NoUnset: true}
	syntax.Walk(file, func(node syntax.Node) bool {
		if call, isCall := node.(*syntax.CallExpr); isCall {
			var words []string
			for _, word := range call.Args {
				value, _ := expand.Literal(config, word) // Empty if it is known only when the script runs.
				words = append(words, value)
			}
			p.addCall(words)
		}
		return true
	})
}

func (p *Programs) addCall(words []string) {
	// A launcher's last step gets the very program that it gets on the host. Other steps make do with the system's.
	isLast := len(words) > 0 && words[0] == "exec"
	if isLast {
		words = words[1:]
	}
	if len(words) == 0 || slices.Contains(notCalled, words[0]) {
		return
	}
	inSystem := slices.ContainsFunc(systemPath, func(dir string) bool { return isExecutable(filepath.Join(dir, words[0])) })
	if !strings.Contains(words[0], "/") && (isLast || !inSystem) {
		p.addByName(words[0])
	}
	for i, word := range words {
		if isFile(word) && (i == 0 || isExecutable(word) && isLast || slices.Contains(scriptSuffixes, filepath.Ext(word))) {
			p.addAbsolute(word)
		}
	}
}
