package firewall

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	"bulkhead/proxy/lookup"
)

const (
	// trustedMark is the bit on packets from the containers on the default bridge.
	trustedMark = "0x10000000"
	// stepsLease is how long the rules between steps and containers last unless they are written again.
	stepsLease = 3 * refreshEvery
)

// lease ends shortly before the kernel lets the steps' rules lapse.
type lease struct {
	ctx   context.Context
	timer *time.Timer
}

// CoverSteps returns once the rules hold for BuildKit's steps, which all run on Docker's default bridge.
// No step may outlast the context, which ends if the rules could not be renewed.
func (f *Firewall) CoverSteps() (context.Context, error) {
	if l := f.lease.Load(); l != nil && l.ctx.Err() == nil && f.covered.Load() != nil && f.trusted.Load() != nil {
		return l.ctx, nil
	}
	f.installing.Lock()
	defer f.installing.Unlock()
	if f.covered.Load() == nil {
		if err := f.install(); err != nil {
			return nil, err
		}
	}
	if err := f.updateSteps(); err != nil {
		return nil, err
	}
	return f.lease.Load().ctx, nil
}

// refreshSteps follows the containers on the default bridge, if it has ever been confined.
func (f *Firewall) refreshSteps() error {
	f.installing.Lock()
	defer f.installing.Unlock()
	if !f.hasSteps {
		return nil
	}
	return f.updateSteps()
}

// updateSteps writes the rules unless they are current.
func (f *Firewall) updateSteps() error {
	daemon, done := f.connect()
	defer done()
	job, err := stepsJob(daemon)
	l, trusted := f.lease.Load(), f.trusted.Load()
	if err == nil && trusted != nil && slices.Equal(job.args, *trusted) && l.ctx.Err() == nil {
		return nil
	}
	due := time.Now().Add(stepsLease - time.Minute)
	if err == nil {
		_, err = job.run(daemon)
	}
	if err != nil {
		return fmt.Errorf("keep build steps from the host and its containers, which needs nft and iproute2 on the host: %w", err)
	}
	if l == nil || !l.timer.Reset(time.Until(due)) {
		ctx, cancel := context.WithCancel(context.Background())
		f.lease.Store(&lease{ctx, time.AfterFunc(time.Until(due), cancel)})
	}
	f.hasSteps = true
	f.trusted.Store(&job.args)
	return nil
}

// endpoint is a container's or a step's place on the default bridge.
type endpoint struct{ MacAddress, IPv4Address, IPv6Address string }

func stepsJob(daemon lookup.Daemon) (helperJob, error) {
	var bridge struct {
		Network
		IPAM struct {
			Config []struct{ Subnet netip.Prefix }
		}
		Containers map[string]endpoint
	}
	if err := daemon.Get("/networks/bridge", nil, &bridge); err != nil {
		return helperJob{}, err
	}
	var subnets []string
	for _, config := range bridge.IPAM.Config {
		subnets = append(subnets, config.Subnet.Masked().String())
	}
	job := helperJob{script: stepsScript, env: []string{
		"BRIDGE=" + bridge.otherBridge(), "SUBNETS=" + strings.Join(subnets, " "), "MARK=" + trustedMark, fmt.Sprint("LEASE=", stepsLease.Seconds()),
	}}
	for _, id := range slices.Sorted(maps.Keys(bridge.Containers)) {
		var container struct {
			ID              string `json:"Id"`
			NetworkSettings struct{ SandboxKey string }
		}
		// This waits for a container that is starting, and so for its port.
		if err := daemon.Get("/containers/"+id+"/json", nil, &container); err != nil && !lookup.IsNotFound(err) {
			return helperJob{}, err
		}
		if sandbox := container.NetworkSettings.SandboxKey; container.ID == id && sandbox != "" { // The others are steps.
			job.args = append(job.args, path.Base(sandbox)+","+bridge.Containers[id].addresses())
			job.binds = []string{path.Dir(sandbox) + ":/run/netns:ro"}
		}
	}
	return job, nil
}

// addresses returns MAC,IPV4,IPV6, of which the last two may be empty.
func (e endpoint) addresses() string {
	mac, _ := net.ParseMAC(e.MacAddress) // Without one, the rules fail to load.
	fields := []string{mac.String(), "", ""}
	for i, text := range []string{e.IPv4Address, e.IPv6Address} {
		if prefix, err := netip.ParsePrefix(text); err == nil {
			fields[i+1] = prefix.Addr().StringExpanded()
		}
	}
	return strings.Join(fields, ",")
}
