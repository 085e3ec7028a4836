package cli

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"bulkhead/internal/api"
	"bulkhead/internal/audit"
	"bulkhead/internal/caller"
	"bulkhead/policy"
	"bulkhead/proxy"
	"bulkhead/proxy/standalone"
)

// listenVariable lets a container's health check find the listener.
const listenVariable = "BULKHEAD_LISTEN"

func proxyCommand(s *session) *cobra.Command {
	options := standalone.Options{Defaults: standalone.DefaultSettings(), Limits: &proxy.Limits{}}
	var auditPath string
	var asTecnativa bool
	cmd := &cobra.Command{
		Use: "proxy", Short: "Filter the API of any Docker daemon, and keep its tenants apart", Args: cobra.NoArgs,
		Long: "Filter the API of any Docker daemon, and keep its tenants apart. It needs neither root nor the Bulkhead daemon.\n\n" +
			"A listener's address may end in ?NAME=VALUE&… to set, for it alone, any flag\n" +
			"but --upstream, --opa-config, --tecnativa, --allow-host-access, --audit-log, --max-connections and --rate.",
		Example: `  bulkhead proxy --listen unix:///tmp/agent.sock --tenant agent
  bulkhead proxy --listen 'unix:///run/ci.sock?socket-group=ci' --listen 'tcp://127.0.0.1:2375?preset=read-only'`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			level := new(slog.LevelVar)
			options.Log = slog.New(slog.NewTextHandler(s.stderr, &slog.HandlerOptions{Level: level}))
			if asTecnativa {
				if err := options.ReplaceTecnativa(level); err != nil {
					return err
				}
			}
			return runProxy(cmd.Context(), &options, auditPath)
		},
	}
	cmd.PersistentFlags().StringArrayVar(&options.Listen, "listen", strings.Fields(os.Getenv(listenVariable)),
		"unix:///PATH, tcp://HOST:PORT, or fd://[NAME] for systemd's sockets; may be repeated (default $"+listenVariable+")")
	flags := cmd.Flags()
	flags.StringVar(&options.Upstream, "upstream", "unix:///var/run/docker.sock", "the Docker daemon")
	flags.StringVar(&auditPath, "audit-log", "", "the file that gets each change and refusal (default: standard error)")
	flags.IntVar(&options.Limits.Connections, "max-connections", 2048, "open connections for each caller; 0 is no limit")
	flags.IntVar(&options.Limits.Rate, "rate", 0, "requests a second for each caller; 0 is no limit")
	flags.StringVar(&options.OPAConfig, "opa-config", "", "an OPA configuration `FILE`, for a signed bundle, decision logs and status")
	flags.BoolVar(&options.AllowHostAccess, "allow-host-access", false, "install no firewall, so that tenants' containers reach the host's services and link-local addresses")
	flags.BoolVar(&asTecnativa, "tecnativa", false, "stand in for Tecnativa's docker-socket-proxy: its variables, and plain TCP on port 2375 of every address")
	options.Defaults.AddFlags(flags)
	cmd.MarkFlagsMutuallyExclusive("tecnativa", "preset")
	cmd.MarkFlagsMutuallyExclusive("tecnativa", "upstream")
	cmd.AddCommand(&cobra.Command{
		Use: "health", Short: "Ping the daemon through the first listener of a running proxy", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := errors.New("no address; add --listen")
			if len(options.Listen) > 0 {
				err = standalone.Health(cmd.Context(), options.Listen[0])
			}
			if err != nil {
				return api.Errorf(api.CodeUnreachable, "%v", err)
			}
			report(s, api.None{}, nil)
			return nil
		},
	})
	return cmd
}

func runProxy(ctx context.Context, options *standalone.Options, auditPath string) error {
	if options.Limits.Connections < 0 || options.Limits.Rate < 0 {
		return api.Errorf(api.CodeUsage, "--max-connections and --rate cannot be negative")
	}
	var err error
	if options.Peer, err = proxyPeers(ctx); err != nil {
		return err
	}
	if auditPath == "" {
		options.Audit = loggedAudit{options.Log}
		return standalone.Run(ctx, options)
	}
	log, err := audit.Open(auditPath)
	if err != nil {
		return err
	}
	defer log.Close()
	options.Audit = log
	return errors.Join(standalone.Run(ctx, options), log.Sync())
}

// proxyPeers knows an agent by the same signs as the daemon does by default.
func proxyPeers(ctx context.Context) (func(net.Conn) (proxy.Caller, error), error) {
	preset, err := policy.Load(ctx, policy.Source{Package: policy.Repo, Preset: "repo"})
	var signs caller.Signs
	if err == nil {
		err = preset.Document(ctx, policy.Repo, "agent_signs", &signs)
	}
	return func(conn net.Conn) (proxy.Caller, error) {
		peer, err := caller.Identify(conn, signs)
		return proxy.Caller{UID: peer.UID, GID: peer.GID, PID: peer.PID, Agent: peer.Agent}, err
	}, err
}

// loggedAudit stands in for an audit file.
type loggedAudit struct{ log *slog.Logger }

func (l loggedAudit) Record(r proxy.Record) error {
	event := audit.Event{}.Judged(r.Decision)
	l.log.Info(string(event.Verdict), "operation", r.Operation, "target", r.Target,
		"tenant", r.Caller.Tenant, "uid", r.Caller.UID, "via", r.Caller.Via, "rules", event.Rules, "waived", event.Waived)
	return nil
}
