package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"bulkhead/internal/api"
)

func repoKey(s *session) *cobra.Command {
	return group("key", "Get at the key of a repo's image",
		command[api.Named, api.ImageKey]{Operation: api.RepoKeyExport, show: showImageKey}.cobra(s))
}

// showImageKey ends the line only at a terminal: cryptsetup takes every byte of a file as the key.
func showImageKey(w io.Writer, key api.ImageKey) {
	fmt.Fprint(w, key.Key)
	if term.IsTerminal(int(os.Stdout.Fd())) {
		fmt.Fprintln(w)
	}
}

func hostKeyCommands(s *session) []*cobra.Command {
	set := func(ctx context.Context, params api.HostKeyParams) (api.HostKey, error) {
		if params.Mode != "passphrase" {
			return call(ctx, s, api.HostKeySet, params, s.attachments())
		}
		return callWithPassphrase(ctx, s, api.HostKeySet, params, "New passphrase", "Once more")
	}
	unlock := func(ctx context.Context, none api.None) (api.HostKey, error) {
		if state, err := call(ctx, s, api.HostKeyStatus, none, s.attachments()); err != nil || !state.Locked {
			return state, err
		}
		return callWithPassphrase(ctx, s, api.Unlock, none, "Passphrase")
	}
	return []*cobra.Command{
		group("host-key", "Look after the key that seals all others",
			command[api.None, api.HostKey]{Operation: api.HostKeyStatus, show: showHostKey}.cobra(s),
			command[api.HostKeyParams, api.HostKey]{Operation: api.HostKeySet, show: showHostKey, perform: set}.cobra(s)),
		command[api.None, api.HostKey]{Operation: api.Unlock, show: showHostKey, perform: unlock}.cobra(s),
	}
}

func showHostKey(w io.Writer, key api.HostKey) {
	state := "unlocked"
	if key.Locked {
		state = "locked"
	}
	table(w, [][]string{{"Mode", key.Mode}, {"State", state}})
}

func callWithPassphrase[Params any](ctx context.Context, s *session, op api.Operation[Params, api.HostKey], params Params, prompts ...string) (api.HostKey, error) {
	s.progress("")
	passphrase, err := readPassphrase(ctx, prompts)
	if err != nil {
		return api.HostKey{}, err
	}
	with := s.attachments()
	with.Stdin = strings.NewReader(passphrase)
	return call(ctx, s, op, params, with)
}

// readPassphrase asks at the terminal, where every answer must be the same, or takes a line of input.
func readPassphrase(ctx context.Context, prompts []string) (string, error) {
	fd := int(os.Stdin.Fd())
	if !term.IsTerminal(fd) {
		line, err := bufio.NewReader(io.LimitReader(os.Stdin, 2*api.MaxPassphrase)).ReadString('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return "", err
		}
		return strings.TrimRight(strings.TrimPrefix(line, "\ufeff"), "\r\n"), nil
	}
	before, err := term.MakeRaw(fd)
	if err != nil {
		return "", err
	}
	defer term.Restore(fd, before) //nolint:errcheck // The terminal may be gone.
	terminal := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{os.Stdin, os.Stderr}, "")
	var passphrase string
	for i, prompt := range prompts {
		answer, err := terminal.ReadPassword(prompt + ": ")
		if err != nil || ctx.Err() != nil {
			return "", api.Errorf(api.CodeCancelled, "cancelled")
		}
		if i > 0 && answer != passphrase {
			return "", api.Errorf(api.CodeUsage, "the two passphrases differ, and nothing was changed").Try("Run the command again")
		}
		passphrase = answer
	}
	return passphrase, nil
}
