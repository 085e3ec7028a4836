package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"bulkhead/internal/api"
	"bulkhead/internal/fault"
)

// The connection is the call's own streams, so neither end needs a key. The server runs in
// the sandbox and is not to be trusted, so it gets nothing of the client's.
const sshConfig = `Host *.%s
    ProxyCommand %s %%n
    User sandbox
    StrictHostKeyChecking no
    UserKnownHostsFile %s
    LogLevel ERROR
    PubkeyAuthentication no
    PasswordAuthentication no
    KbdInteractiveAuthentication no
    ForwardAgent no
    ForwardX11 no
`

type sshEntry struct {
	Config string `json:"config"`
}

func sshCommands(s *session) []*cobra.Command {
	return append(sshServerCommands(s), &cobra.Command{
		Use: "ssh-config", Short: "Print the lines for ~/.ssh/config that let ssh, sftp and editors into sandboxes", Args: cobra.NoArgs,
		Long: "Print the lines for ~/.ssh/config that let ssh, sftp and editors into sandboxes.\n\n" +
			"The host of shop:try is then shop.try.bulkhead, or with -m prod shop.try.prod-bulkhead. Put the lines above any Host * block, whose settings would win.",
		Example: "  bulkhead term ssh-config\n  bulkhead -m prod term ssh-config",
		RunE: func(*cobra.Command, []string) error {
			self, err := os.Executable()
			if err != nil {
				return err
			}
			proxy := shellescape.Quote(self) + strings.TrimPrefix(s.commandLine("term", "ssh-proxy"), "bulkhead")
			config := fmt.Sprintf(sshConfig, s.sshDomain(), strings.ReplaceAll(proxy, "%", "%%"), os.DevNull)
			report(s, sshEntry{config}, func(w io.Writer, entry sshEntry) { fmt.Fprint(w, entry.Config) })
			return nil
		},
	}, &cobra.Command{
		Use: "ssh-proxy HOST", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			repo, err := s.repoOfHost(cmd.Context(), args[0])
			if err == nil {
				_, err = s.connectTerminal(cmd.Context(), api.TermParams{Repo: repo, Command: api.SandboxClient + " term sshd"})
			}
			if err != nil && fault.Explain(err, "").Code == fault.Cancelled { // ssh hangs up when it is done.
				return nil
			}
			return err
		},
	})
}

func (s *session) sshDomain() string {
	if s.remote.name == "" {
		return "bulkhead"
	}
	return s.remote.name + "-bulkhead"
}

// repoOfHost finds the repo whose name is the host's with dots for colons, which scp and sftp would misread.
func (s *session) repoOfHost(ctx context.Context, host string) (string, error) {
	name := strings.TrimSuffix(host, "."+s.sshDomain())
	if !strings.Contains(name, ".") || strings.Contains(name, ":") {
		return name, nil
	}
	repos, err := call(ctx, s, api.RepoList, api.ListParams{}, s.attachments())
	if err != nil {
		return "", err
	}
	var found []string
	for _, repo := range repos {
		if strings.ReplaceAll(repo.Name, ":", ".") == name {
			found = append(found, repo.Name)
		}
	}
	switch len(found) {
	case 0:
		return "", fault.Errorf(fault.NotFound, "no repo has the host name %s", host).Try("See those that there are", "bulkhead", "repo", "list")
	case 1:
		return found[0], nil
	default:
		return "", fault.Errorf(fault.Usage, "%s could be %s", host, strings.Join(found, " or ")).Try("Write a fork's name with its colons, or delete one of the repos")
	}
}
