package standalone

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/coreos/go-systemd/v22/activation"

	"bulkhead/policy"
	"bulkhead/proxy"
	"bulkhead/proxy/firewall"
	"bulkhead/proxy/tenant"
)

// frontend is one listener with its settings.
type frontend struct {
	net.Listener
	Settings
}

type runner struct {
	*Options
	ctx       context.Context
	fail      context.CancelCauseFunc
	upstream  address
	frontends []frontend
	ledger    *tenant.Ledger
	firewall  *firewall.Firewall               // nil unless a listener needs it
	policies  atomic.Pointer[[]*policy.Policy] // one for each listener
	switches  map[string]any                   // the data of the preset tecnativa
}

// ballast is never touched, so it takes no memory. It counts as heap, and thus lets that much more garbage
// gather between collections, each of which walks the compiled policies. A higher GOGC would multiply the peak.
const ballast = 16 << 20

// Run serves until ctx ends, and then cuts every connection. It serves nothing unless every listener could be set up.
func Run(ctx context.Context, o *Options) (err error) {
	r := &runner{Options: o, ledger: tenant.NewLedger()}
	r.ctx, r.fail = context.WithCancelCause(ctx)
	defer r.fail(nil)
	defer runtime.KeepAlive(make([]byte, ballast))
	if r.upstream, err = parseAddress(o.Upstream); err != nil || r.upstream.network == "fd" {
		return fmt.Errorf("--upstream %q is not of the form unix:///PATH or tcp://HOST:PORT", o.Upstream)
	}
	defer func() {
		for _, d := range r.frontends {
			d.Close()
		}
	}()
	if err := r.openFrontends(); err != nil {
		return err
	}
	keeper, err := r.keepPolicies()
	if err != nil {
		return err
	}
	defer keeper.Close()
	configs := make([]proxy.Config, len(r.frontends))
	for i, d := range r.frontends {
		if configs[i], err = r.configure(i, d); err != nil {
			return err
		}
	}
	if r.firewall != nil {
		wait, err := r.keepFirewall()
		if err != nil {
			return err
		}
		defer wait()
	}
	for i, d := range r.frontends {
		r.serve(d.Listener, configs[i])
		o.Log.Info("listening", "address", d.Addr().String(), "preset", d.Preset, "policy", configs[i].Policy().Hash()[:12])
	}
	go r.reportOnDaemon()
	if <-r.ctx.Done(); ctx.Err() != nil {
		return nil
	}
	return context.Cause(r.ctx)
}

func (r *runner) openFrontends() error {
	inherited, err := activation.ListenersWithNames()
	if err != nil {
		return err
	}
	addresses := r.Listen
	if len(addresses) == 0 && len(inherited) == 0 {
		return errors.New("nothing to listen on; add --listen unix:///PATH")
	} else if len(addresses) == 0 {
		addresses = []string{"fd://"}
	}
	for _, text := range addresses {
		if err := r.openFrontend(text, inherited); err != nil {
			return fmt.Errorf("listen on %s: %w", text, err)
		}
	}
	return nil
}

func (r *runner) openFrontend(text string, inherited map[string][]net.Listener) error {
	a, err := parseAddress(text)
	if err != nil {
		return err
	}
	if a.network == r.upstream.network && withoutLinks(a.where) == withoutLinks(r.upstream.where) {
		return errors.New("that is the daemon's own address")
	}
	settings, err := r.Defaults.with(a.query)
	if err != nil {
		return err
	}
	listeners, err := open(a, settings, inherited)
	for _, listener := range listeners {
		d := frontend{listener, settings}
		if addr, ok := listener.Addr().(*net.UnixAddr); ok && d.SocketDir == "" && filepath.IsAbs(addr.Name) {
			d.SocketDir = addr.Name + ".tenants"
		}
		if d.Listener, err = secure(listener, settings); err != nil {
			listener.Close()
			return err
		}
		if d.SocketDir != "" {
			if d.SocketDir, err = filepath.Abs(d.SocketDir); err != nil {
				return err
			}
			d.SocketDir = withoutLinks(d.SocketDir)
		}
		shared := d.SocketDir != "" && slices.ContainsFunc(r.frontends, func(other frontend) bool { return other.SocketDir == d.SocketDir })
		if r.frontends = append(r.frontends, d); shared {
			return errors.New("another listener has the same socket-dir; give each its own, as ?socket-dir=PATH")
		}
	}
	return err
}

func (r *runner) configure(i int, d frontend) (_ proxy.Config, err error) {
	config := proxy.Config{
		Dial: r.upstream.dial, Audit: r.Audit, Approve: r.Approve, Limits: r.Limits, Log: r.Log,
		Policy:   func() *policy.Policy { return (*r.policies.Load())[i] },
		Identify: func(conn net.Conn) (proxy.Caller, error) { return r.identify(conn, d.Settings) },
	}
	if d.Preset == "fork" || d.Preset == "grand" {
		return config, fmt.Errorf("the preset %s relies on a repo's cell, and would leave this host open; use tenant", d.Preset)
	}
	if err := r.addTrial(d, &config); err != nil || !d.hasTenancy() {
		return config, err
	}
	sockets, folders := r.socketPaths()
	config.Tenancy = &proxy.Tenancy{Ledger: r.ledger, DockerSockets: sockets, Settings: tenant.Settings{
		PublishAddress: d.PublishAddress, SocketDir: d.SocketDir, TagPrefixes: d.Tags, PidsLimit: int64(d.PidsLimit), TrustCopies: d.TrustCopies,
	}}
	if d.Preset == "tenant" && !r.AllowHostAccess {
		if r.firewall == nil {
			r.firewall = &firewall.Firewall{Dial: r.upstream.dial, IsTenants: tenant.IsTenantsNetwork}
		}
		config.Tenancy.Firewall = r.firewall
	}
	if config.Tenancy.Grants, err = grants(d.Binds, slices.Concat(sockets, folders)); err != nil {
		return config, err
	}
	config.ResolveBind = pinnedIn(config.Tenancy.Grants)
	own := &ownSockets{dir: d.SocketDir, open: map[string]bool{}, serve: func(listener net.Listener, caller proxy.Caller) {
		fixed := config
		fixed.Identify = func(net.Conn) (proxy.Caller, error) { return caller, nil }
		r.serve(listener, fixed)
	}}
	config.Tenancy.OwnSocket = own.path
	return config, own.reopen(d.Tenant)
}

// socketPaths lists every path that a client may know the Docker socket by, and the folders of the tenants' sockets.
func (r *runner) socketPaths() (sockets, folders []string) {
	sockets = []string{"/var/run/docker.sock", "/run/docker.sock"}
	if r.upstream.network == "unix" {
		sockets = append(sockets, r.upstream.where, withoutLinks(r.upstream.where))
	}
	for _, d := range r.frontends {
		if addr, ok := d.Addr().(*net.UnixAddr); ok {
			sockets = append(sockets, addr.Name, withoutLinks(addr.Name))
		}
		if d.SocketDir != "" {
			folders = append(folders, d.SocketDir)
		}
	}
	return sockets, folders
}

func (r *runner) serve(listener net.Listener, config proxy.Config) {
	server := proxy.New(config)
	context.AfterFunc(r.ctx, func() { server.Close() })
	go func() {
		if err := server.Serve(listener); err != nil {
			r.fail(fmt.Errorf("serve %s: %w", listener.Addr(), err))
		}
	}()
}
