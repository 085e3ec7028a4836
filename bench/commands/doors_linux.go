package main

import (
	"context"
	"fmt"
	"os/exec"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A door runs the command that these words follow `bulkhead` in.
type door func(words []string) error

// locally sends the output to /dev/null.
func locally(words []string) error {
	var stderr strings.Builder
	cmd := exec.Command("bulkhead", words...)
	cmd.Stderr = &stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%q: %w\n%s", words, err, &stderr)
	}
	return nil
}

func overSSH(words []string) error { return locally(append([]string{"-m", "prod"}, words...)) }

// doors holds one `bulkhead mcp serve` open, as an agent does.
type doors struct{ *mcp.ClientSession }

func openDoors() (*doors, error) {
	server := &mcp.CommandTransport{Command: exec.Command("bulkhead", "mcp", "serve")}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "bench"}, nil).Connect(context.Background(), server, nil)
	return &doors{session}, err
}

// asTool makes arguments of the flags.
func (d *doors) asTool(name string) door {
	return func(words []string) error {
		arguments, last := map[string]any{}, ""
		for _, word := range words {
			if flag, isFlag := strings.CutPrefix(word, "--"); isFlag {
				last = strings.ReplaceAll(flag, "-", "_")
				arguments[last] = true
			} else if last != "" {
				arguments[last] = word
			}
		}
		result, err := d.CallTool(context.Background(), &mcp.CallToolParams{Name: name, Arguments: arguments})
		if err == nil && result.IsError {
			err = fmt.Errorf("%s: %v", name, result.StructuredContent)
		}
		return err
	}
}
