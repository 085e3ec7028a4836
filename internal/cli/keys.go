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
	"bulkhead/internal/fault"
	"bulkhead/internal/text"
)

func repoKey(s *session) *cobra.Command {
	return group("key", "Export the key of a repo's encrypted image",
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
	export := func(ctx context.Context, none api.None) (api.RecoveryKey, error) {
		// The shell has made the file that the key goes to, most often for all to read.
		if info, err := os.Stdout.Stat(); err == nil && info.Mode().IsRegular() {
			if err := os.Stdout.Chmod(0o600); err != nil {
				s.warn("others may be able to read the recovery key: " + err.Error())
			}
		}
		return call(ctx, s, api.HostKeyExport, none, s.attachments())
	}
	return []*cobra.Command{
		group("host-key", "Protect the key that encrypts this host's image keys and secrets",
			command[api.None, api.HostKey]{Operation: api.HostKeyStatus, show: showHostKey}.cobra(s),
			command[api.HostKeyParams, api.HostKey]{Operation: api.HostKeySet, show: showHostKey, perform: set}.cobra(s),
			command[api.None, api.RecoveryKey]{Operation: api.HostKeyExport, show: showRecoveryKey, perform: export}.cobra(s)),
		command[api.None, api.HostKey]{Operation: api.Unlock, show: showHostKey, perform: unlock}.cobra(s),
	}
}

func showHostKey(w io.Writer, key api.HostKey) {
	state := "unlocked"
	if key.Locked {
		state = "locked"
	}
	recovery := "never exported"
	if key.Exported {
		recovery = "exported"
	}
	table(w, [][]string{{"Mode", key.Mode}, {"State", state}, {"File", key.File}, {"Recovery key", recovery}})
}

func showRecoveryKey(w io.Writer, recovery api.RecoveryKey) { fmt.Fprintln(w, recovery.Key) }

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
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		line, err := bufio.NewReader(io.LimitReader(os.Stdin, 2*api.MaxPassphrase)).ReadString('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return "", err
		}
		return strings.TrimRight(text.TrimBOM(line), "\r\n"), nil
	}
	var passphrase string
	for i, prompt := range prompts {
		answer, err := askHidden(ctx, prompt)
		if err != nil {
			return "", fault.Errorf(fault.Cancelled, "cancelled")
		}
		if i > 0 && string(answer) != passphrase {
			return "", fault.Errorf(fault.Usage, "the two passphrases differ, and nothing was changed").Try("Run the command again")
		}
		passphrase = string(answer)
	}
	return passphrase, nil
}
