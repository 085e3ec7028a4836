// Package firewall keeps tenants' containers from the host's own services and from link-local addresses.
//
// The proxy has no root, so a short-lived container on the host's network installs the rules, with the
// host's own iptables. They match tenants' bridges by a prefix of the name, so a new network needs no new rule.
// BuildKit's steps share Docker's default bridge with the operator's containers, and are told from them by their ports.
package firewall

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"bulkhead/proxy/lookup"
	"bulkhead/proxy/relay"
	"bulkhead/proxy/request"
)

const (
	// BridgeOption is the network option that names its bridge.
	BridgeOption = "com.docker.network.bridge.name"
	bridgePrefix = "br-bh"

	// refreshEvery bounds how long the rules stay missing after another program has flushed them.
	refreshEvery = 5 * time.Minute
	retryAfter   = 2 * time.Second
)

// The ports of a tenant's own gateway that its containers may reach, if they are bound to that address alone.
// They lie above those that Linux and the daemon pick.
const (
	FirstGatewayPort = 61000
	GatewayPorts     = 4500
)

// NewBridgeName returns a name that the rules cover.
func NewBridgeName() string { return bridgePrefix + strings.ToLower(rand.Text()[:10]) }

// IsOwnBridge reports whether a name is one of those.
func IsOwnBridge(name string) bool { return strings.HasPrefix(name, bridgePrefix) }

// Network is what the firewall needs of a network's inspect.
type Network struct {
	ID              string `json:"Id"`
	Driver          string
	Labels, Options map[string]string
}

// otherBridge returns the bridge of a network that an earlier release or the operator made, or "".
func (n Network) otherBridge() string {
	name := cmp.Or(n.Options[BridgeOption], fmt.Sprintf("br-%.12s", n.ID))
	if n.Driver != "bridge" || IsOwnBridge(name) {
		return ""
	}
	return name
}

// Firewall is shared by every listener for one daemon.
type Firewall struct {
	Dial relay.Dialer
	// IsTenants tells a tenant's network by its labels.
	IsTenants func(labels map[string]string) bool

	installing sync.Mutex
	asked      []string                 // the other bridges that Cover was given
	covered    atomic.Pointer[[]string] // the other bridges that have rules; nil while there may be no rules at all

	hasSteps bool                     // whether this proxy or another has confined the default bridge
	trusted  atomic.Pointer[[]string] // the containers that its rules exempt; nil when the rules are due
	lease    atomic.Pointer[lease]    // nil until this proxy has written them
}

// Cover returns once the rules apply to a tenant's network. Usually they already do.
func (f *Firewall) Cover(network Network) error {
	if f.covers(network) {
		return nil
	}
	f.installing.Lock()
	defer f.installing.Unlock()
	if f.covers(network) {
		return nil
	}
	if bridge := network.otherBridge(); bridge != "" && !slices.Contains(f.asked, bridge) {
		f.asked = append(f.asked, bridge)
	}
	return f.install()
}

func (f *Firewall) covers(network Network) bool {
	covered, bridge := f.covered.Load(), network.otherBridge()
	return covered != nil && (bridge == "" || slices.Contains(*covered, bridge))
}

// Install writes the rules afresh.
func (f *Firewall) Install() error {
	f.installing.Lock()
	defer f.installing.Unlock()
	return f.install()
}

// connect takes no context: once begun, a change goes on until it has removed its container.
func (f *Firewall) connect() (_ lookup.Daemon, done func()) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	return lookup.Daemon{Upstream: relay.NewUpstream(ctx, f.Dial)}, cancel
}

func (f *Firewall) install() (err error) {
	daemon, done := f.connect()
	defer done()
	f.trusted.Store(nil)
	var networks []Network
	others := slices.Clone(f.asked)
	if err = checkDaemon(daemon); err == nil {
		err = daemon.Get("/networks", nil, &networks)
	}
	for _, network := range networks {
		if bridge := network.otherBridge(); bridge != "" && f.IsTenants(network.Labels) {
			others = append(others, bridge)
		}
	}
	if err == nil {
		var hooks string
		ports := fmt.Sprintf("GATEWAY_PORTS=%d:%d", FirstGatewayPort, FirstGatewayPort+GatewayPorts-1)
		hooks, err = helperJob{script: installScript, args: append([]string{bridgePrefix + "+"}, others...), env: []string{ports}}.run(daemon)
		f.hasSteps = f.hasSteps || strings.Contains(hooks, trustedMark)
	}
	if err != nil {
		f.covered.Store(nil)
		return fmt.Errorf("keep tenants' containers from the host: %w", err)
	}
	f.covered.Store(&others)
	return nil
}

// checkDaemon refuses a daemon whose "host" is a namespace or a machine inside the real one.
func checkDaemon(daemon lookup.Daemon) error {
	var info struct {
		OperatingSystem string
		SecurityOptions []string
	}
	if err := daemon.Get("/info", nil, &info); err != nil {
		return err
	}
	if slices.Contains(info.SecurityOptions, "name=rootless") || strings.Contains(info.OperatingSystem, "Docker Desktop") {
		return errors.New("rootless Docker and Docker Desktop cannot change the host's firewall")
	}
	return nil
}

// Keep installs the rules again whenever the daemon has restarted, and now and then, until ctx ends.
func (f *Firewall) Keep(ctx context.Context, log *slog.Logger) {
	for {
		if f.covered.Load() != nil {
			f.follow(ctx, log)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(retryAfter):
		}
		err := f.Install()
		if _, isDown := errors.AsType[*relay.GatewayError](err); err != nil && !isDown {
			log.Error("tenants cannot use networks until this works", "error", err)
			select {
			case <-ctx.Done():
			case <-time.After(time.Minute):
			}
		}
	}
}

// follow reads the default bridge's events, which end with the daemon, for refreshEvery at most.
func (f *Firewall) follow(ctx context.Context, log *slog.Logger) {
	ctx, cancel := context.WithTimeout(ctx, refreshEvery)
	defer cancel()
	target := request.Target(0, "/events", url.Values{"filters": {`{"type":{"network":true},"network":{"bridge":true}}`}})
	if response, err := relay.NewUpstream(ctx, f.Dial).Send(&relay.Message{Method: http.MethodGet, Target: target, Live: true}); err == nil {
		for events := make([]byte, 32<<10); err == nil; _, err = response.Body.Read(events) { // However it ends, the rules are due.
			if err := f.refreshSteps(); err != nil {
				log.Error("new containers on the default bridge are confined like build steps until this works", "error", err)
			}
		}
		response.Body.Close()
	}
	if ctx.Err() == nil { // The host may have restarted with the daemon.
		f.covered.Store(nil)
	}
}
