package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"bulkhead/internal/api"
)

// command makes a subcommand of an operation.
type command[Params, Result any] struct {
	api.Operation[Params, Result]
	// show prints the result for people.
	show func(io.Writer, Result)
	// perform replaces the plain call, for a command that has work to do on this side.
	perform func(context.Context, Params) (Result, error)
	// run replaces both, for a command that has more than one kind of result.
	run func(context.Context, Params) error
}

func (c command[Params, Result]) cobra(s *session) *cobra.Command {
	var params Params
	cmd := &cobra.Command{
		Use: c.Name[strings.LastIndex(c.Name, ".")+1:], Short: c.Summary, Args: cobra.NoArgs,
		Long: strings.TrimSpace(c.Summary + ".\n\n" + c.Details),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if c.run != nil {
				return c.run(cmd.Context(), params)
			}
			perform := c.perform
			if perform == nil {
				perform = func(ctx context.Context, params Params) (Result, error) {
					return call(ctx, s, c.Operation, params, s.attachments())
				}
			}
			result, err := perform(cmd.Context(), params)
			if err == nil {
				report(s, result, c.show)
			}
			return err
		},
	}
	if c.Example != "" {
		cmd.Example = "  " + strings.ReplaceAll(c.Example, "\n", "\n  ")
	}
	s.operations[cmd] = func() (string, any) { return c.Name, params }
	addFlags(cmd, reflect.ValueOf(&params).Elem())
	return cmd
}

// call performs an operation at the daemon.
func call[Params, Result any](ctx context.Context, s *session, op api.Operation[Params, Result], params Params, with api.Attachments) (result Result, err error) {
	conn, err := s.connect(ctx)
	if err != nil {
		return result, err
	}
	return op.Call(ctx, conn, params, with)
}

// addFlags binds the fields of params to flags; api.Operation describes the tags.
func addFlags(cmd *cobra.Command, params reflect.Value) {
	flags := cmd.Flags()
	for _, field := range reflect.VisibleFields(params.Type()) {
		help, isFlag := field.Tag.Lookup("help")
		if !isFlag {
			continue
		}
		name, _, _ := strings.Cut(strings.ReplaceAll(field.Tag.Get("json"), "_", "-"), ",")
		short := field.Tag.Get("short")
		_, required := field.Tag.Lookup("required")
		_, positional := field.Tag.Lookup("arg")
		if positional {
			cmd.Use, cmd.Args = cmd.Use+" "+strings.ToUpper(name), argumentOrFlag(name)
			help += "; or give it as the first argument"
		}
		switch target := params.FieldByIndex(field.Index).Addr().Interface().(type) {
		case pflag.Value:
			flags.VarP(target, name, short, help)
		case *string:
			flags.StringVarP(target, name, short, "", help)
		case *bool:
			flags.BoolVarP(target, name, short, false, help)
		case *int:
			flags.IntVarP(target, name, short, 0, help)
		case *[]string:
			flags.StringArrayVarP(target, name, short, nil, help+"; may be repeated")
		default:
			panic(fmt.Sprintf("no flag takes a %T", target))
		}
		if required {
			require(cmd, name)
		}
	}
}

// require makes a flag a must, which cobra's help does not say by itself.
func require(cmd *cobra.Command, flag string) {
	cobra.CheckErr(cmd.MarkFlagRequired(flag))
	cmd.Flags().Lookup(flag).Usage += " (required)"
}

// sandboxRepo returns the repo in whose sandbox this runs, or "". On a host, the variable alone names nothing.
func sandboxRepo() string {
	if self, err := os.Executable(); err != nil || self != api.SandboxClient {
		return ""
	}
	return os.Getenv("BULKHEAD_NAME")
}

func argumentOrFlag(name string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch given := cmd.Flags().Changed(name); {
		case len(args) == 0 && given:
			return nil
		case len(args) == 0 && name == "id":
			return errors.New("give the id, as the first argument or with --id")
		case len(args) == 0 && sandboxRepo() != "":
			return cmd.Flags().Set(name, sandboxRepo())
		case len(args) == 0:
			return errors.New("name the repo, as the first argument or with --" + name)
		case len(args) == 1 && !given:
			return cmd.Flags().Set(name, args[0])
		default:
			return fmt.Errorf("unexpected argument %q", args[len(args)-1])
		}
	}
}

// restAs takes the arguments that follow the repo as values of a flag.
func restAs(flag string, takeRepo cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		repo := min(len(args), 1)
		if cmd.Flags().Changed("name") || repo > 0 && sandboxRepo() != "" && args[0] != sandboxRepo() {
			repo = 0
		}
		err := takeRepo(cmd, args[:repo])
		for _, value := range args[repo:] {
			err = errors.Join(err, cmd.Flags().Set(flag, value))
		}
		return err
	}
}
