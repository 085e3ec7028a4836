package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"bulkhead/internal/api"
)

func secretCommands(s *session) *cobra.Command {
	return group("secret", "Keep secrets out of a repo's image and its forks",
		secretSet(s),
		command[api.SecretKey, api.Secret]{Operation: api.SecretGet, show: showSecret}.cobra(s),
		command[api.Named, []api.Secret]{Operation: api.SecretList, show: showSecrets}.cobra(s),
		secretUnset(s),
		command[api.LiftParams, api.Lifted]{Operation: api.SecretLift, show: s.showLifted}.cobra(s),
		command[api.Named, api.Findings]{Operation: api.SecretScan, show: showFindings}.cobra(s),
		command[api.AcceptParams, api.Findings]{Operation: api.SecretAccept, show: showFindings}.cobra(s),
		command[api.MaskParams, api.Masks]{Operation: api.SecretMask, show: showMasks}.cobra(s),
	)
}

func secretSet(s *session) *cobra.Command {
	values := &secretFlags{session: s}
	cmd := command[api.SecretSetParams, api.SecretChange]{
		Operation: api.SecretSet, show: showSecretChange,
		perform: func(ctx context.Context, p api.SecretSetParams) (api.SecretChange, error) {
			p.HasForkValue = values.forkValue.given
			if !values.value.given && (!p.ChoosesForForks() || values.current.given || p.RotateSecret) {
				values.value.text, values.value.given, values.mustAsk = fromInput, true, true
			}
			with, err := values.attach(ctx, p.Key)
			if err != nil {
				return api.SecretChange{}, err
			}
			return call(ctx, s, api.SecretSet, p, with)
		},
	}.cobra(s)
	cmd.Flags().Var(&values.value, "value", "the value; - reads it from standard input, and without this flag a terminal asks")
	cmd.Flags().Var(&values.forkValue, "fork-value", "what new forks get instead, such as a test key; - asks for it")
	cmd.MarkFlagsMutuallyExclusive("fork-value", "fork-stand-in", "fork-random", "fork-empty", "fork-inherit")
	return withPrecondition(cmd, values)
}

func secretUnset(s *session) *cobra.Command {
	values := &secretFlags{session: s}
	return withPrecondition(command[api.SecretClaim, api.SecretChange]{
		Operation: api.SecretUnset, show: showSecretChange,
		perform: func(ctx context.Context, p api.SecretClaim) (api.SecretChange, error) {
			with, err := values.attach(ctx, p.Key)
			if err != nil {
				return api.SecretChange{}, err
			}
			return call(ctx, s, api.SecretUnset, p, with)
		},
	}.cobra(s), values)
}

func withPrecondition(cmd *cobra.Command, values *secretFlags) *cobra.Command {
	cmd.Flags().Var(&values.current, "current", "the value that it has now, or '' if none; - asks for it")
	cmd.MarkFlagsMutuallyExclusive("current", "rotate-secret")
	// The usual errors quote the word that they stumbled over, which here may be part of a value.
	misplaced := errors.New("name one repo and use only the flags of this command; quote a value that has spaces, or pass it with --value -")
	checkArgs := cmd.Args
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if checkArgs(cmd, args) != nil {
			return misplaced
		}
		return nil
	}
	cmd.SetFlagErrorFunc(func(*cobra.Command, error) error { return misplaced })
	return cmd
}

func showSecret(w io.Writer, secret api.Secret) {
	table(w, [][]string{
		{"Key", secret.Key}, {"Mode", forHosts(secret.Mode, secret.Hosts)}, {"Updated", secret.Updated.Local().Format("2006-01-02 15:04:05 MST")},
		{"Digest", secret.Digest}, {"Forks get", forHosts(secret.Forks, secret.ForkHosts)},
	})
}

func showSecrets(w io.Writer, secrets []api.Secret) {
	rows := [][]string{{"KEY", "MODE", "UPDATED", "DIGEST", "FORKS GET"}}
	for _, secret := range secrets {
		rows = append(rows, []string{secret.Key, forHosts(secret.Mode, secret.Hosts), ago(secret.Updated), fmt.Sprintf("%.16s", secret.Digest), forHosts(secret.Forks, secret.ForkHosts)})
	}
	table(w, rows)
}

func showSecretChange(w io.Writer, change api.SecretChange) {
	if change.Digest == "" {
		fmt.Fprintf(w, "removed %s from %s\n", change.Key, change.Name)
	} else {
		fmt.Fprintf(w, "stored %s in %s\n", change.Key, change.Name)
	}
	if len(change.Restart) > 0 {
		restart := shellescape.QuoteCommand(append([]string{"docker", "restart"}, change.Restart...))
		fmt.Fprintf(w, "Containers keep the old value until they restart: %s\n", shellescape.QuoteCommand([]string{"bulkhead", "term", "connect", "-r", change.Name, "-c", restart}))
	}
}

// forHosts adds to text the hosts that a secret is for.
func forHosts(text string, hosts []string) string {
	if len(hosts) == 0 {
		return text
	}
	return text + ", for " + strings.Join(hosts, " ")
}
