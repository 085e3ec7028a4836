// Package mcp offers the daemon's operations as tools of the Model Context
// Protocol. Every call is made as an agent, whoever started the server.
package mcp

import (
	"context"
	"io"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"bulkhead/internal/api"
)

// Connect reaches the daemon.
type Connect func(context.Context) (io.ReadWriteCloser, error)

// tools take their names, schemas and hints from the operations.
func tools() []tool {
	return []tool{
		offer(api.RepoList),
		offer(api.RepoStatus),
		offer(api.RepoFork),
		offer(api.RepoUp),
		offer(api.RepoDown),
		offer(api.RepoDelete),
		offer(api.RepoCheckpoint),
		offer(api.RepoCheckpoints),
		offer(api.RepoReset),
		offer(api.RepoRenew),
		offer(api.RepoDiff),
		offer(api.RepoReport),
		offer(api.SecretList),
		offer(api.SecretGet),
		offer(api.EgressLog),
		offer(api.EgressAllow),
		offer(api.RepoApply),
		offer(api.ApprovalWait),
		offer(api.TermConnect).asExec(),
		offer(api.TermList),
		offer(api.TermAttach).asRead(),
		offer(api.TermEnd),
	}
}

const instructions = `Bulkhead gives you Docker against a live copy of production.
A repo of the kind "grand" is production: you may look at its status and fork it, and nothing else. So is a "mirror", which is a copy of production; work in its forks comes back through git, not repo_apply.
Call repo_fork, then work in the fork (named PARENT:TAG) with repo_exec. Nothing that you do there reaches the original.
For a command that takes long or does not end, give repo_exec detach, and read it with term_read.
A failure lists what to do instead in errors[].next.options.
If a call needs approval, give the user the command that grants it, call approval_wait, and then make the same call again.`

// Serve answers on standard input and output until the client leaves or ctx ends.
func Serve(ctx context.Context, version string, connect Connect) error {
	server := mcp.NewServer(&mcp.Implementation{Name: "bulkhead", Version: version}, &mcp.ServerOptions{Instructions: instructions})
	for _, t := range tools() {
		input, err := t.input.Resolve(nil)
		if err != nil {
			return err
		}
		server.AddTool(t.Tool, func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return t.call(ctx, connect, input, request)
		})
	}
	if err := server.Run(ctx, &mcp.StdioTransport{}); ctx.Err() == nil {
		return err
	}
	return nil
}
