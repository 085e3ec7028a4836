//go:build linux

package e2e

import (
	"context"
	"encoding/json"
	"os/exec"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// callTool asks a new `bulkhead mcp serve` through the Go SDK's client.
func (h *host) callTool(ts *script, neg bool, args []string) {
	ctx, cancel := context.WithTimeout(context.Background(), patience()/3)
	defer cancel()
	server := exec.Command("/usr/bin/env", "bulkhead", "mcp", "serve")
	server.Env = h.env
	session, err := mcp.NewClient(&mcp.Implementation{Name: "e2e"}, nil).Connect(ctx, &mcp.CommandTransport{Command: server}, nil)
	ts.Check(err)
	defer func() { ts.Check(session.Close()) }()
	result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: args[0], Arguments: json.RawMessage(args[1])})
	ts.Check(err)
	ts.Check(json.NewEncoder(ts.Stdout()).Encode(result.StructuredContent))
	if result.IsError != neg {
		ts.Fatalf("isError is %t", result.IsError)
	}
}
