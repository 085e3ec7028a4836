package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"bulkhead/internal/api"
	"bulkhead/internal/caller"
	"bulkhead/internal/fault"
	"bulkhead/internal/machine"
)

// remote is what a session knows of the machine that -m names.
type remote struct {
	name string
	// greeted guards the rest, which the first connection sets.
	greeted sync.Once
	signs   caller.Signs
	claim   caller.Claim
}

const localOnly = "local"

// local marks a command, and those beneath it, as one that -m does not apply to.
func local(cmd *cobra.Command) *cobra.Command {
	cmd.Annotations = map[string]string{localOnly: ""}
	return cmd
}

func (r *remote) appliesTo(cmd *cobra.Command) error {
	for c := cmd; c != nil && r.name != "" && !cmd.Hidden; c = c.Parent() {
		if _, isLocal := c.Annotations[localOnly]; isLocal {
			return fmt.Errorf("%s runs where it is typed, and takes no -m", cmd.CommandPath())
		}
	}
	return nil
}

// connect reaches the daemon of the machine that -m names, or of this one.
func (s *session) connect(ctx context.Context) (io.ReadWriteCloser, error) {
	switch {
	case s.socket != "" && s.remote.name != "":
		return nil, fault.Errorf(fault.Usage, "--proxy takes no -m").Try("Run the command on the proxy's host")
	case s.socket != "":
		return dial(ctx, s.socket)
	case s.remote.name == "":
		return s.connectHere(ctx)
	}
	m, err := machine.Find(s.remote.name)
	if err != nil {
		return nil, err
	}
	conn, err := m.Dial(ctx)
	if err != nil {
		return nil, err
	}
	s.remote.greeted.Do(func() {
		if theirs := conn.Greeting.Release; theirs != api.Release {
			s.warn(fmt.Sprintf("%s runs Bulkhead %s, and this is %s", m.Name, theirs, api.Release))
		}
		s.remote.signs = conn.Greeting.Signs
		if s.remote.claim = s.remote.signs.OfSelf(); s.remote.claim.AgentBy != "" {
			s.remote.claim.AgentBy += " on the client"
		}
	})
	if err := json.NewEncoder(conn).Encode(api.Claim{Claim: s.remote.claim}); err != nil {
		conn.Close()
		return nil, m.Failure(err, "")
	}
	return conn, nil
}

// commandLine returns a command to suggest, for the machine that this one was for.
func (s *session) commandLine(words ...string) string {
	if s.remote.name != "" {
		words = append([]string{"-m", s.remote.name}, words...)
	}
	return "bulkhead " + shellescape.QuoteCommand(words)
}

// address adds -m to the commands that are offered.
func (r *remote) address(next fault.Next) {
	for i, option := range next.Options {
		if rest, ours := strings.CutPrefix(option.Run, "bulkhead "); ours && r.name != "" && !strings.HasPrefix(rest, "machine ") {
			next.Options[i].Run = "bulkhead -m " + r.name + " " + rest
		}
	}
}

// adapt makes a failure's remedies work from here.
func (r *remote) adapt(failure *fault.Error, platform string) {
	if r.name == "" {
		return
	}
	r.address(failure.Next)
	if failure.Code == fault.Denied && r.claim.AgentBy != "" && r.claim.Override.State == caller.Unverifiable && platform != "linux" {
		name := strings.NewReplacer("darwin", "macOS", "windows", "Windows").Replace(platform)
		failure.Message += fmt.Sprintf("; on %s a process's ancestry cannot be verified, so %s never counts there", name, caller.OverrideVariable)
		failure.Try("Or have the user run the command in their own terminal, or start the agent on Linux with the variable set")
	}
}

// machineServe is the bridge between ssh and the control socket. It adds a
// claim of its own, which the client has no way to take out.
func machineServe(s *session) *cobra.Command {
	claim := api.Claim{Greet: true}
	cmd := &cobra.Command{
		Use: "serve", Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s.slow.Stop()
			if cmd.Flags().Changed("forks-of") {
				if claim.AgentBy = "its SSH key"; len(claim.ForksOf) == 0 {
					return fault.Errorf(fault.Usage, "--forks-of names no repo")
				}
			}
			conn, err := s.connectHere(cmd.Context())
			if err != nil {
				return json.NewEncoder(os.Stdout).Encode(api.Greeting{Release: api.Release, Version: api.Version, Error: fault.Explain(err, "")})
			}
			defer conn.Close()
			defer context.AfterFunc(cmd.Context(), func() { conn.Close() })()
			if err := json.NewEncoder(conn).Encode(claim); err != nil {
				return err
			}
			go func() {
				_, _ = io.Copy(conn, os.Stdin) // Either end leaving ends the call.
				conn.Close()
			}()
			_, _ = io.Copy(os.Stdout, conn)
			return nil
		},
	}
	cmd.Flags().StringSliceVar(&claim.ForksOf, "forks-of", nil, "allow only forks of these repos")
	cmd.Flags().StringVar(&claim.Key, "key", "", "the name under which the key owns its forks")
	return cmd
}
