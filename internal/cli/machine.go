package cli

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/crypto/ssh"

	"bulkhead/internal/fault"
	"bulkhead/internal/machine"
	"bulkhead/internal/text"
)

func machineCommands(s *session) *cobra.Command {
	return local(group("machine", "Work on other hosts over SSH",
		machineAdd(s), machineList(s), machineRemove(s), machineSetup(s), machineGrant(s),
		machineServe(s), machineForward(s), machineShell(s),
	))
}

func machineAdd(s *session) *cobra.Command {
	var m machine.Machine
	cmd := &cobra.Command{
		Use: "add NAME DESTINATION", Short: "Give a host a name to use with -m", Args: cobra.ExactArgs(2),
		Long:    "Give a host a name to use with -m.\n\nDESTINATION is as for ssh: HOST, USER@HOST or ssh://USER@HOST:PORT. Your ssh configuration applies.",
		Example: "  bulkhead machine add prod root@shop.example.com\n  bulkhead -m prod repo list",
		RunE: func(_ *cobra.Command, args []string) (err error) {
			m.Name, m.Destination = args[0], args[1]
			if m.Identity != "" {
				if m.Identity, err = filepath.Abs(m.Identity); err != nil {
					return err
				}
			}
			if err := machine.Add(m); err != nil {
				return err
			}
			report(s, m, func(w io.Writer, m machine.Machine) {
				fmt.Fprintf(w, "added %s\nTry it with: bulkhead -m %[1]s repo list\n", m.Name)
			})
			return nil
		},
	}
	cmd.Flags().StringVarP(&m.Identity, "identity", "i", "", "log in with this private key `file`, and with none from ssh-agent")
	cmd.Flags().BoolVar(&m.Sudo, "sudo", false, "run Bulkhead there through sudo, which must not ask for a password")
	return cmd
}

func machineList(s *session) *cobra.Command {
	return &cobra.Command{
		Use: "list", Short: "List the machines", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			machines, err := machine.List()
			if err != nil {
				return err
			}
			report(s, machines, func(w io.Writer, machines []machine.Machine) {
				rows := [][]string{{"NAME", "DESTINATION", "IDENTITY"}}
				for _, m := range machines {
					rows = append(rows, []string{m.Name, m.Destination, m.Identity})
				}
				table(w, rows)
			})
			return nil
		},
	}
}

func machineRemove(s *session) *cobra.Command {
	return &cobra.Command{
		Use: "remove NAME", Short: "Forget a machine; nothing changes on it", Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			m, err := machine.Find(args[0])
			if err == nil {
				err = m.Remove()
			}
			if err == nil {
				report(s, m, func(w io.Writer, m machine.Machine) { fmt.Fprintf(w, "removed %s\n", m.Name) })
			}
			return err
		},
	}
}

// installers are the commands that install a package, by its extension.
var installers = map[string]string{".deb": "DEBIAN_FRONTEND=noninteractive apt-get install -y", ".rpm": "dnf install -y"}

func machineSetup(s *session) *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use: "setup NAME", Short: "Install or upgrade Bulkhead's package on a machine", Args: cobra.ExactArgs(1),
		Example: "  make package && bulkhead machine setup prod --package dist/bulkhead_*.deb",
		RunE: func(_ *cobra.Command, args []string) error {
			m, err := machine.Find(args[0])
			if err == nil {
				err = install(s, m, path)
			}
			if err == nil {
				report(s, m, func(w io.Writer, m machine.Machine) {
					fmt.Fprintf(w, "installed on %s\nCheck it with: bulkhead -m %[1]s doctor\n", m.Name)
				})
			}
			return err
		},
	}
	cmd.Flags().StringVar(&path, "package", "", "the .deb or .rpm `file`")
	require(cmd, "package")
	return cmd
}

func install(s *session, m machine.Machine, path string) error {
	extension := strings.ToLower(filepath.Ext(path))
	if installers[extension] == "" {
		return fault.Errorf(fault.Usage, "%s is neither a .deb nor an .rpm", path).Try("Build one", "make", "package")
	}
	pkg, err := os.Open(path)
	if err != nil {
		return err
	}
	defer pkg.Close()
	cmd, err := m.Command(fmt.Sprintf(`sh -ec 'd=$(mktemp -d); trap "rm -r $d" EXIT; chmod 755 $d; cat >$d/p%s; %s $d/p%[1]s'`, extension, installers[extension]))
	if err != nil {
		return err
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = pkg, s.stderr, s.stderr
	if err := cmd.Run(); err != nil {
		return fault.Errorf(fault.Failed, "the package was not installed on %s: %v", m.Name, err).
			Try("That needs root there: add the machine with root as its user, or with --sudo")
	}
	return nil
}

var repoNamePattern = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]*$`)

type grantedKey struct {
	Line string `json:"authorized_keys"`
}

func machineGrant(s *session) *cobra.Command {
	var keyFile string
	var repos []string
	cmd := &cobra.Command{
		Use: "grant", Short: "Print an authorized_keys line for a key that may only make and use its own forks of some repos", Args: cobra.NoArgs,
		Example: "  bulkhead machine grant --key agent.pub --repo shop | ssh me@prod 'cat >> .ssh/authorized_keys'",
		RunE: func(*cobra.Command, []string) error {
			content, err := os.ReadFile(keyFile)
			if err != nil {
				return err
			}
			key, _, _, _, err := ssh.ParseAuthorizedKey(text.Decode(content))
			if err != nil {
				return fault.Errorf(fault.Usage, "%s is not a public key", keyFile).Try("Name the .pub file that ssh-keygen wrote")
			}
			for _, repo := range repos {
				if !repoNamePattern.MatchString(repo) {
					return fault.Errorf(fault.Usage, "%q is not the name of a repo that was created", repo).Try("Name the parent, not a fork")
				}
			}
			line := fmt.Sprintf(`restrict,command="%s --forks-of %s --key %s" %s`,
				machine.ServeCommand, strings.Join(repos, ","), ssh.FingerprintSHA256(key), ssh.MarshalAuthorizedKey(key))
			report(s, grantedKey{strings.TrimSpace(line)}, func(w io.Writer, key grantedKey) { fmt.Fprintln(w, key.Line) })
			return nil
		},
	}
	cmd.Flags().StringVar(&keyFile, "key", "", "the agent's public key `file`")
	cmd.Flags().StringArrayVar(&repos, "repo", nil, "a `repo` that it may fork; may be repeated")
	require(cmd, "key")
	require(cmd, "repo")
	return cmd
}
