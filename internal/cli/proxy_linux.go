package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"bulkhead/internal/api"
	"bulkhead/internal/approval"
	"bulkhead/internal/audit"
	"bulkhead/internal/caller"
	"bulkhead/internal/fault"
	"bulkhead/proxy"
	"bulkhead/proxy/standalone"
)

// listenVariable lets a container's health check find the listener.
const listenVariable = "BULKHEAD_LISTEN"

func proxyCommand(s *session) *cobra.Command {
	options := standalone.Options{Defaults: standalone.DefaultSettings(), Limits: &proxy.Limits{}}
	var auditPath, approvalsDir string
	var asTecnativa bool
	cmd := &cobra.Command{
		Use: "proxy", Short: "Filter the API of any Docker daemon, and keep its tenants apart", Args: cobra.NoArgs,
		Long: "Filter the API of any Docker daemon, and keep its tenants apart. It needs neither root nor the Bulkhead daemon.\n\n" +
			"A listener's address may end in ?NAME=VALUE&… to set, for it alone, any flag\n" +
			"but --upstream, --opa-config, --tecnativa, --allow-host-access, --audit-log, --approvals, --max-connections and --rate.",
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
			return runProxy(cmd.Context(), &options, auditPath, approvalsDir)
		},
	}
	cmd.PersistentFlags().StringArrayVar(&options.Listen, "listen", strings.Fields(os.Getenv(listenVariable)),
		"unix:///PATH, tcp://HOST:PORT, or fd://[NAME] for systemd's sockets; may be repeated (default $"+listenVariable+")")
	flags := cmd.Flags()
	flags.StringVar(&options.Upstream, "upstream", "unix:///var/run/docker.sock", "the Docker daemon")
	flags.StringVar(&auditPath, "audit-log", "", "the file that gets each change and refusal (default: standard error)")
	flags.StringVar(&approvalsDir, "approvals", "", "keep the requests of ask rules in `DIR`, for bulkhead approval --proxy DIR (default: an ask just refuses)")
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
				return fault.Errorf(fault.Unreachable, "%v", err)
			}
			report(s, api.None{}, nil)
			return nil
		},
	})
	return cmd
}

func runProxy(ctx context.Context, options *standalone.Options, auditPath, approvalsDir string) (retErr error) {
	if options.Limits.Connections < 0 || options.Limits.Rate < 0 {
		return fault.Errorf(fault.Usage, "--max-connections and --rate cannot be negative")
	}
	signs, err := presetSigns(ctx)
	if err != nil {
		return err
	}
	options.Peer = func(conn net.Conn) (proxy.Caller, error) {
		peer, err := caller.Identify(conn, signs)
		return proxy.Caller{UID: peer.UID, GID: peer.GID, PID: peer.PID, Agent: peer.Agent}, err
	}
	logged := loggedAudit{options.Log}
	record := logged.Append
	if options.Audit = logged; auditPath != "" {
		log, err := audit.Open(auditPath)
		if err != nil {
			return err
		}
		defer func() { retErr = errors.Join(retErr, log.Close()) }()
		options.Audit, record = log, func(event audit.Event) error { return errors.Join(log.Append(event), log.Sync()) }
	}
	if approvalsDir != "" {
		store, listener, err := openApprovals(approvalsDir, record)
		if err != nil {
			return fmt.Errorf("--approvals %s: %w", approvalsDir, err)
		}
		defer listener.Close()
		go store.Serve(ctx, listener, signs)
		options.Approve = store.Approve
	}
	return standalone.Run(ctx, options)
}

// openApprovals lets anyone who can enter dir connect. The kernel says who they are.
func openApprovals(dir string, record func(audit.Event) error) (*approval.Store, net.Listener, error) {
	dir, err := filepath.Abs(dir)
	if err = errors.Join(err, os.MkdirAll(dir, 0o755)); err != nil {
		return nil, nil, err
	}
	listener, err := standalone.ListenUnix(filepath.Join(dir, approvalsSocket), 0o666, "") // It also keeps a second proxy out.
	if err != nil {
		return nil, nil, err
	}
	store, err := approval.Open(approval.Config{Dir: filepath.Join(dir, "requests"), Record: record, Flags: " --proxy " + shellescape.Quote(dir)})
	if err != nil {
		listener.Close()
	}
	return store, listener, err
}

// loggedAudit stands in for an audit file.
type loggedAudit struct{ log *slog.Logger }

func (l loggedAudit) Record(r proxy.Record) error { return l.Append(audit.EventOf(r)) }

func (l loggedAudit) Append(e audit.Event) error {
	fields := []any{
		"operation", e.Operation, "target", e.Target, "tenant", e.Caller.Tenant, "uid", e.Caller.UID, "via", e.Caller.Via, "rules", e.Rules, "waived", e.Waived,
	}
	if e.Request != "" || len(e.Approvals) > 0 {
		fields = append(fields, "request", e.Request, "approvals", e.Approvals)
	}
	l.log.Info(string(e.Verdict), fields...)
	return nil
}
