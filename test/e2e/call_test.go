//go:build linux

package e2e

import (
	"context"
	"net"
	"path/filepath"
	"strings"

	"bulkhead/internal/api"
)

// call speaks to the script's daemon as the command line does, for tests that make thousands of calls.
func call[Params, Result any](op api.Operation[Params, Result], params Params, with api.Attachments) (result Result, err error) {
	conn, err := net.Dial("unix", filepath.Join(runDir, "control.sock"))
	if err != nil {
		return result, err
	}
	return op.Call(context.Background(), conn, params, with)
}

// inSandbox returns what a command printed, and its exit code.
func inSandbox(repo, command string) (string, int, error) {
	var stdout strings.Builder
	exit, err := call(api.TermConnect, api.TermParams{Repo: repo, Command: command}, api.Attachments{Stdout: &stdout})
	return stdout.String(), exit.Code, err
}
