//go:build !linux

package cli

import "github.com/spf13/cobra"

func sshServerCommands(*session) []*cobra.Command { return nil }
