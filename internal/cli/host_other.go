//go:build !linux

package cli

import (
	"context"
	"io"
	"runtime"

	"github.com/spf13/cobra"

	"bulkhead/internal/api"
)

func hostCommands(*session) []*cobra.Command { return nil }

func (s *session) connect(context.Context) (io.ReadWriteCloser, error) {
	return nil, api.Errorf(api.CodeUnreachable, "repos run on Linux, and this is %s", runtime.GOOS).Try("Run the command on the Linux host")
}
