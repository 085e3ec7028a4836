package running

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/moby/moby/client"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/stack"
	"bulkhead/internal/fault"
	"bulkhead/isolate/network"
)

// maxRememberedPorts bounds what a fork can add to the catalog.
const maxRememberedPorts = 1024

var errPort = fault.New(fault.Failed, "container").Try("See what has the port", "ss", "-lntup")

// Status is what the cell last saw of its containers.
type Status struct {
	Health stack.Health
	Ports  []network.Mapping
}

// Status asks nothing of dockerd, so it is quick even if that hangs. Docker's events keep it current.
func (c *Cell) Status() Status { return *c.status.Load() }

// Publish brings the host's ports and the Status in line with the containers. Its error
// names the ports that could not be published; the others work.
func (c *Cell) Publish(ctx context.Context) error { return c.publish(ctx, true) }

func (c *Cell) publish(ctx context.Context, listStopped bool) error {
	c.publishing.Lock()
	defer c.publishing.Unlock()
	if c.HasEnded() || !c.IsOpen() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, QueryLimit)
	defer cancel()
	defer context.AfterFunc(c.ctx, cancel)()
	containers, err := c.Docker.List(ctx, listStopped)
	if err != nil {
		return err
	}
	mappings, err := c.publisher.Publish(stack.PortsOf(containers))
	c.status.Store(&Status{stack.HealthOf(containers), mappings})
	for _, mapping := range mappings {
		if mapping.Err != nil {
			err = errors.Join(err, fmt.Errorf("%w %s: %w", errPort, mapping.Container, mapping.Err))
		}
	}
	return errors.Join(err, c.rememberPorts(mappings))
}

// ReachHost lets a grand's dockerd reach the log collectors, mirrors and proxies that it is told to find on 127.0.0.1.
func (c *Cell) ReachHost(ctx context.Context) error {
	uplink, isGrand := c.publisher.(*network.Uplink)
	if !isGrand {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, QueryLimit)
	defer cancel()
	return c.logPorts.Apply(ctx, c.Docker, func(ports []uint16) error {
		c.publishing.Lock()
		defer c.publishing.Unlock()
		if c.HasEnded() {
			return nil
		}
		return uplink.ReachHost(append(ports, c.repo.host.Docker.LoopbackPorts()...))
	})
}

// rememberPorts keeps a fork's loopback ports the same from start to start.
func (c *Cell) rememberPorts(mappings []network.Mapping) error {
	record := c.repo.record.Get()
	if record.Kind.IsGrand() {
		return nil
	}
	ports := map[string]uint16{}
	maps.Copy(ports, record.HostPorts)
	for _, mapping := range mappings {
		if _, known := ports[mapping.Key()]; mapping.Err == nil && (known || len(ports) < maxRememberedPorts) {
			ports[mapping.Key()] = mapping.Host.Port()
		}
	}
	if maps.Equal(ports, record.HostPorts) {
		return nil
	}
	return c.repo.record.Update(func(record *catalog.Repo) { record.HostPorts = ports })
}

// AfterStart publishes the ports of a container that has just started. As on plain Docker, one whose port
// is taken does not stay running. A database that a new fork's hook has started is re-keyed before the hook goes on.
func (c *Cell) AfterStart(ctx context.Context, container string) error {
	if keys := c.Rekeyer.Load(); keys != nil {
		keys.Rekey(ctx, container)
	}
	if c.publish(ctx, false) == nil { // The client waits, and stopped containers may be many.
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, c.repo.StopLimit())
	defer cancel()
	found, err := c.Docker.ContainerInspect(ctx, container, client.ContainerInspectOptions{})
	if err != nil {
		return nil //nolint:nilerr // It has come and gone.
	}
	for _, mapping := range c.Status().Ports {
		if mapping.Err != nil && mapping.Container == strings.TrimPrefix(found.Container.Name, "/") {
			_, err := c.Docker.ContainerStop(ctx, found.Container.ID, client.ContainerStopOptions{})
			return errors.Join(mapping.Err, err)
		}
	}
	return nil
}
