package network

import (
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"text/template"

	"github.com/vishvananda/netlink"
)

// family is what differs between IPv4 and IPv6 in making the host forward.
type family struct {
	// Proto and nftName are the two words that nft has for it.
	Proto, nftName string
	sysctl         string
	// table is the nftables table for the rules in notARouter. Its existence shows that Bulkhead turned forwarding on.
	table    string
	iptables string
}

var (
	ipv4 = family{"ipv4", "ip", "net.ipv4.ip_forward", linkPrefix, "iptables"}
	ipv6 = family{"ipv6", "ip6", "net.ipv6.conf.all.forwarding", linkPrefix + "_ipv6", "ip6tables"}

	forwardingLock sync.Mutex
)

// notARouter applies while forwarding is on only because we turned it on.
// Bridges pass, so that a Docker or libvirt started later still works.
var notARouter = template.Must(template.New("router").Parse(`
	chain not_a_router {
		type filter hook forward priority filter
		iifname "` + linkPrefix + `*" accept
		oifname "` + linkPrefix + `*" accept
		meta iifkind "bridge" accept
		meta oifkind "bridge" accept
		meta nfproto {{.Proto}} drop
	}
`))

func (f family) startForwarding() error {
	forwardingLock.Lock()
	defer forwardingLock.Unlock()
	f.passHostFirewall()
	if current, err := os.ReadFile(sysctlPath(f.sysctl)); err != nil || current[0] != '0' {
		return err
	}
	if err := loadTable(f.table, notARouter, f); err != nil {
		return err
	}
	if f == ipv6 {
		if err := keepAcceptingRA(); err != nil {
			return err
		}
	}
	return setSysctl(f.sysctl, "1")
}

// stopForwardingIfUnused undoes startForwarding after the last link has gone.
// Forwarding stays on if a bridge has appeared that may rely on it.
func stopForwardingIfUnused() error {
	forwardingLock.Lock()
	defer forwardingLock.Unlock()
	links, err := netlink.LinkList()
	if err != nil || slices.ContainsFunc(links, isOurs) {
		return err
	}
	hasBridge := slices.ContainsFunc(links, func(l netlink.Link) bool { return l.Type() == "bridge" })
	return errors.Join(ipv4.stopForwarding(hasBridge), ipv6.stopForwarding(hasBridge))
}

func isOurs(link netlink.Link) bool { return strings.HasPrefix(link.Attrs().Name, linkPrefix) }

func (f family) stopForwarding(hasBridge bool) error {
	if err := f.leaveHostFirewall(); err != nil {
		return err
	}
	if weStartedIt := hasTable(f.table); !weStartedIt {
		return nil
	}
	if !hasBridge {
		if err := setSysctl(f.sysctl, "0"); err != nil {
			return err
		}
	}
	return dropTable(f.table)
}
