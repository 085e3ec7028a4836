package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"bulkhead/internal/api"
)

func termCommands(s *session) []*cobra.Command {
	return append([]*cobra.Command{
		command[api.TermParams, api.Exit]{Operation: api.TermConnect, perform: s.connectTerminal, show: s.showDetached}.cobra(s),
		command[api.SessionFilter, []api.Session]{Operation: api.TermList, show: showSessions}.cobra(s),
		termAttach(s),
		command[api.SessionNamed, api.Session]{Operation: api.TermEnd, show: func(w io.Writer, ended api.Session) {
			fmt.Fprintf(w, "ended the session %s in %s\n", ended.ID, ended.Repo)
		}}.cobra(s),
	}, sshCommands(s)...)
}

func (s *session) connectTerminal(ctx context.Context, params api.TermParams) (api.Exit, error) {
	exit, _, err := s.onTerminal(ctx, !params.Detach, func(ctx context.Context, screen api.Screen, with api.Attachments) (api.Exit, error) {
		params.Screen = screen
		return call(ctx, s, api.TermConnect, params, with)
	})
	return exit, err
}

// termAttach ends with an agent's report if `bulkhead agent` started the session.
func termAttach(s *session) *cobra.Command {
	return command[api.AttachParams, api.Exit]{Operation: api.TermAttach, run: func(ctx context.Context, params api.AttachParams) error {
		exit, attached, err := s.onTerminal(ctx, params.For == "", func(ctx context.Context, screen api.Screen, with api.Attachments) (api.Exit, error) {
			params.Screen = screen
			return call(ctx, s, api.TermAttach, params, with)
		})
		if err != nil {
			return err
		}
		if attached.Agent != nil && !exit.Running {
			return s.concludeAgent(ctx, attached, exit)
		}
		report(s, exit, s.showDetached)
		return nil
	}}.cobra(s)
}

// showDetached writes to standard error, since standard output is the command's.
func (s *session) showDetached(_ io.Writer, exit api.Exit) {
	if exit.Running {
		fmt.Fprintf(s.stderr, "The session %s goes on.\nAttach to it with: %s\n", exit.Session, s.commandLine("term", "attach", exit.Session))
	}
}

func showSessions(w io.Writer, sessions []api.Session) {
	rows := [][]string{{"ID", "REPO", "STATE", "STARTED", "UID", "COMMAND"}}
	for _, s := range sessions {
		if s.ExitCode != nil {
			s.State += fmt.Sprintf(" (%d)", *s.ExitCode)
		}
		rows = append(rows, []string{s.ID, s.Repo, s.State, ago(s.Started), fmt.Sprint(s.UID), s.Command})
	}
	table(w, rows)
}
