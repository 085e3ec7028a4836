package mcp

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"bulkhead/internal/api"
	"bulkhead/internal/fault"
)

// call answers with the envelope that `-o json` prints, after a failure too.
func (t tool) call(ctx context.Context, connect Connect, input *jsonschema.Resolved, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	envelope := api.Envelope[any]{Command: t.command, Errors: []*fault.Error{}, Warnings: []string{}}
	var stdout, stderr output
	with := api.Attachments{
		Agent: true, Stdout: &stdout, Stderr: &stderr, Progress: progress(ctx, request),
		Warn: func(message string) { envelope.Warnings = append(envelope.Warnings, message) },
	}
	data, err := t.attempt(ctx, connect, input, request.Params.Arguments, with)
	printed := []string{stdout.String(), stderr.String()}
	exit, isExit := data.(api.Exit)
	switch {
	case err != nil:
		envelope.Errors = append(envelope.Errors, fault.Explain(err, ""))
	case isExit:
		exit.Stdout, exit.Stderr, printed = printed[0], printed[1], nil
		envelope.Data, envelope.Success = exit, exit.Code == 0
	default:
		envelope.Data, envelope.Success = data, true
	}
	text, err := json.Marshal(envelope)
	result := &mcp.CallToolResult{IsError: !envelope.Success, StructuredContent: json.RawMessage(text)}
	for _, part := range append([]string{string(text)}, printed...) {
		if part != "" {
			result.Content = append(result.Content, &mcp.TextContent{Text: part})
		}
	}
	return result, err
}

func (t tool) attempt(ctx context.Context, connect Connect, input *jsonschema.Resolved, arguments json.RawMessage, with api.Attachments) (any, error) {
	if len(arguments) == 0 || string(arguments) == "null" {
		arguments = json.RawMessage("{}")
	}
	var given any
	err := json.Unmarshal(arguments, &given)
	if err == nil {
		err = input.Validate(given)
	}
	if err != nil {
		return nil, fault.Errorf(fault.Usage, "the arguments do not fit %s: %v", t.Name, err).Try("Follow the tool's input schema")
	}
	conn, err := connect(ctx)
	if err != nil {
		return nil, err
	}
	data, err := t.perform(ctx, conn, arguments, with)
	if encoded, _ := json.Marshal(data); err == nil && t.Annotations.ReadOnlyHint && len(encoded) > maxAnswer {
		return nil, fault.Errorf(fault.Failed, "the answer has %d KiB, which is too much for a model's context", len(encoded)>>10).
			Try("Ask for less, as with stat or name_only, or look with repo_exec")
	}
	return data, err
}

// progress tells a client that asked for it which step has begun.
func progress(ctx context.Context, request *mcp.CallToolRequest) func(string) {
	token := request.Params.GetProgressToken()
	if token == nil {
		return nil
	}
	var steps float64
	return func(step string) {
		steps++
		// A client that has left cancels the call.
		_ = request.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: token, Message: step, Progress: steps})
	}
}

// A model's context is small.
const (
	maxAnswer = 512 << 10
	// kept is how much of each end of a stream is returned.
	kept = 16 << 10
)

// output keeps the start and the end of a stream.
type output struct {
	start, end []byte
	size       int
}

func (o *output) Write(p []byte) (int, error) {
	o.size += len(p)
	n := min(len(p), kept-len(o.start))
	o.start, o.end = append(o.start, p[:n]...), append(o.end, p[n:]...)
	o.end = o.end[max(0, len(o.end)-kept):]
	return len(p), nil
}

func (o *output) String() string {
	if left := o.size - len(o.start) - len(o.end); left > 0 {
		return fmt.Sprintf("%s\n[%d bytes left out]\n%s", o.start, left, o.end)
	}
	return string(o.start) + string(o.end)
}
