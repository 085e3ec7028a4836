package mcp

import (
	"context"
	"encoding/json"
	"io"
	"reflect"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"bulkhead/internal/api"
)

// tool is an operation, with its types erased.
type tool struct {
	*mcp.Tool
	input *jsonschema.Schema
	// command is the operation as the envelope names it.
	command string
	perform func(context.Context, io.ReadWriteCloser, json.RawMessage, api.Attachments) (any, error)
}

func offer[Params, Result any](op api.Operation[Params, Result]) tool {
	input := inputSchema(reflect.TypeFor[Params]())
	return tool{
		Tool: &mcp.Tool{
			Name:        strings.ReplaceAll(op.Name, ".", "_"),
			Description: strings.TrimSpace(op.Summary + ". " + op.Details),
			InputSchema: input, OutputSchema: schemaOf(reflect.TypeFor[api.Envelope[*Result]]()),
			Annotations: &mcp.ToolAnnotations{
				ReadOnlyHint: op.Effect == api.Reads, DestructiveHint: new(op.Effect == api.Destroys), OpenWorldHint: new(false),
			},
		},
		input: input, command: strings.ReplaceAll(op.Name, ".", " "),
		perform: func(ctx context.Context, conn io.ReadWriteCloser, arguments json.RawMessage, with api.Attachments) (any, error) {
			var params Params
			if err := json.Unmarshal(arguments, &params); err != nil {
				conn.Close()
				return nil, err
			}
			// A client's time-out cancels its call, which would undo a fork that is nearly made.
			if _, runsCommand := any(*new(Result)).(api.Exit); op.Effect == api.Changes && !runsCommand {
				ctx = context.WithoutCancel(ctx)
			}
			return op.Call(ctx, conn, params, with)
		},
	}
}

// asExec fits TermConnect to a caller that has no terminal.
func (t tool) asExec() tool {
	t.Name = "repo_exec"
	t.Description = "Run a bash command in a fork's sandbox, and return its output and exit code. " + api.TermConnect.Details
	t.input.Required = append(t.input.Required, "command")
	t.Annotations.DestructiveHint, t.Annotations.OpenWorldHint = new(true), new(true)
	return t
}

// asRead fits TermAttach to a caller that only reads.
func (t tool) asRead() tool {
	t.Name = "term_read"
	t.Description = "Return what a detached command has printed since it was last read, after waiting for its end for at most the time in `for`. " +
		"While data.running is true, it goes on. Otherwise data.exit_code is its exit code, and the session is removed."
	t.input.Required = append(t.input.Required, "for")
	t.input.Properties["for"].MinLength = new(1)
	return t
}

// inputSchema has what the command has as flags; api.Operation describes the tags.
func inputSchema(params reflect.Type) *jsonschema.Schema {
	input := &jsonschema.Schema{
		Type: "object", Properties: map[string]*jsonschema.Schema{}, AdditionalProperties: &jsonschema.Schema{Not: &jsonschema.Schema{}},
	}
	for _, field := range reflect.VisibleFields(params) {
		help, isFlag := field.Tag.Lookup("help")
		if !isFlag {
			continue
		}
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		property := schemaOf(field.Type)
		if property.Description = help; field.Type.Kind() == reflect.Slice {
			property.Type, property.Types = "array", nil // Some models' APIs take no list of types.
		}
		input.Properties[name], input.PropertyOrder = property, append(input.PropertyOrder, name)
		_, required := field.Tag.Lookup("required")
		if _, positional := field.Tag.Lookup("arg"); required || positional {
			input.Required = append(input.Required, name)
		}
	}
	return input
}

func schemaOf(t reflect.Type) *jsonschema.Schema {
	schema, err := jsonschema.ForType(t, nil)
	if err != nil {
		panic(err) // An operation's types are all JSON.
	}
	return schema
}
