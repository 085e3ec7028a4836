// Package stack drives the containers of one cell through its dockerd.
package stack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"golang.org/x/sync/errgroup"

	"bulkhead/isolate/network"
)

const (
	// answerLimit is for calls that dockerd answers at once.
	answerLimit = 5 * time.Second
	// readLimit is for a list or an inspect, which can wait for a container that is busy.
	readLimit   = 2 * time.Minute
	stopsAtOnce = 128
)

// Stack is a client of one cell's dockerd.
type Stack struct {
	*client.Client
	dial func(context.Context) (net.Conn, error)
	// queries lists and inspects containers, with a limit on each reply. It must not attach: that would bypass its transport.
	queries   *client.Client
	transport *http.Transport
}

// New returns a Stack that reaches dockerd through dial.
func New(dial func(context.Context) (net.Conn, error)) (*Stack, error) {
	dialCell := func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) }
	docker, err := client.New(client.WithHost(client.DefaultDockerHost), client.WithDialContext(dialCell))
	transport := &http.Transport{DialContext: dialCell}
	queries, queriesErr := client.New(client.WithHost(client.DefaultDockerHost), client.WithHTTPClient(&http.Client{Transport: boundedTransport{transport}}))
	return &Stack{Client: docker, dial: dial, queries: queries, transport: transport}, errors.Join(err, queriesErr)
}

// Close ends the idle connections.
func (s *Stack) Close() error {
	s.transport.CloseIdleConnections()
	return s.Client.Close()
}

// List returns the containers, by name; all includes those that do not run.
func (s *Stack) List(ctx context.Context, all bool) ([]container.Summary, error) {
	ctx, cancel := context.WithTimeout(ctx, readLimit)
	defer cancel()
	list, err := s.queries.ContainerList(ctx, client.ContainerListOptions{All: all})
	slices.SortFunc(list.Items, func(a, b container.Summary) int { return cmp.Compare(Name(a), Name(b)) })
	return list.Items, err
}

// ContainerInspect is the client's, with a deadline.
func (s *Stack) ContainerInspect(ctx context.Context, id string, options client.ContainerInspectOptions) (client.ContainerInspectResult, error) {
	ctx, cancel := context.WithTimeout(ctx, readLimit)
	defer cancel()
	return s.queries.ContainerInspect(ctx, id, options)
}

// Name returns a container's own name, not one that a link gave it.
func Name(c container.Summary) string {
	for _, name := range c.Names {
		if name = strings.TrimPrefix(name, "/"); !strings.Contains(name, "/") {
			return name
		}
	}
	return c.ID
}

// PortsOf lists the ports that running containers publish.
func PortsOf(containers []container.Summary) []network.Port {
	var ports []network.Port
	for _, c := range containers {
		for _, p := range c.Ports {
			if p.PublicPort != 0 && p.IP.IsValid() {
				ports = append(ports, network.Port{
					Container: Name(c),
					Protocol:  p.Type,
					Published: netip.AddrPortFrom(p.IP, p.PublicPort),
					Private:   netip.AddrPortFrom(address(c), p.PrivatePort),
				})
			}
		}
	}
	slices.SortStableFunc(ports, func(a, b network.Port) int {
		return cmp.Or(cmp.Compare(a.Published.Port(), b.Published.Port()), cmp.Compare(a.Key(), b.Key()))
	})
	return slices.CompactFunc(ports, func(a, b network.Port) bool { return a.Key() == b.Key() })
}

// address is the container's address on the network that its ports are
// published on, which Docker picks by priority and then by name.
func address(c container.Summary) netip.Addr {
	best, bestName, bestPriority := netip.IPv4Unspecified(), "", 0
	if c.NetworkSettings == nil {
		return best
	}
	for name, endpoint := range c.NetworkSettings.Networks {
		if endpoint == nil || !endpoint.Gateway.IsValid() || !endpoint.IPAddress.Is4() {
			continue
		}
		if bestName == "" || cmp.Or(cmp.Compare(bestPriority, endpoint.GwPriority), cmp.Compare(name, bestName)) < 0 {
			best, bestName, bestPriority = endpoint.IPAddress, name, endpoint.GwPriority
		}
	}
	return best
}

// Watch calls changed now, and whenever the published ports may have changed,
// until ctx ends. A burst of events makes one call.
func (s *Stack) Watch(ctx context.Context, changed func()) {
	pending := make(chan struct{}, 1)
	defer close(pending)
	go func() {
		for range pending {
			changed()
		}
	}()
	filters := client.Filters{}.Add("event", "start", "die", "rename", "connect", "disconnect", "destroy", "health_status")
	for ; ctx.Err() == nil; _ = pause(ctx, time.Second) {
		if s.Negotiate(ctx, answerLimit) != nil {
			continue
		}
		events := s.Events(ctx, client.EventsListOptions{Filters: filters})
		for open := true; open; {
			select {
			case pending <- struct{}{}:
			default:
			}
			select {
			case event := <-events.Messages:
				if event.Action == "die" { // Docker 20.10 sends it before its list changes, with the container locked.
					_, _ = s.ContainerInspect(ctx, event.Actor.ID, client.ContainerInspectOptions{})
				}
			case <-events.Err:
				open = false
			}
		}
	}
}

// Negotiate waits for dockerd to answer, and must come before any call that has no deadline. The client's first call
// negotiates the API version under a lock, and every other call waits for that lock regardless of its own deadline.
func (s *Stack) Negotiate(ctx context.Context, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	_, err := s.Ping(ctx, client.PingOptions{NegotiateAPIVersion: true})
	return err
}

// StopAll stops every running container, and kills those whose own grace period outlasts patience.
func (s *Stack) StopAll(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout+answerLimit)
	defer cancel()
	gently, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	containers, err := s.List(gently, false)
	var all errgroup.Group
	all.SetLimit(stopsAtOnce)
	for _, c := range containers {
		all.Go(func() error {
			_, err := s.ContainerStop(gently, c.ID, client.ContainerStopOptions{})
			if err != nil && gently.Err() != nil {
				_, err = s.ContainerKill(ctx, c.ID, client.ContainerKillOptions{})
			}
			if err != nil {
				return fmt.Errorf("stop %s: %w", Name(c), err)
			}
			return nil
		})
	}
	return errors.Join(err, all.Wait())
}

func pause(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
