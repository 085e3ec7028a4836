package network

import (
	"bytes"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"text/template"

	"github.com/vishvananda/netlink"
)

// forward is the kernel's path to one published port.
type forward struct {
	Protocol string
	Port     uint16
	// Via is the address that the host sends it to.
	Via netip.Addr
	// Address and Target are set for a port published on one host address.
	Address netip.Addr
	Target  netip.AddrPort
}

var hostRules = template.Must(template.New("host").Parse(`
	chain guard {
		type filter hook prerouting priority raw
		iifname "{{.Link}}" meta nfproto ipv6 drop
		iifname "{{.Link}}" ip saddr != {{.Block}} drop
		iifname "{{.Link}}" ip daddr 127.0.0.0/8 drop
	}
	chain published {
		{{- range .Forwards}}
		{{if .Address.IsValid}}ip daddr {{.Address}}{{else}}meta nfproto ipv4{{end}} {{.Protocol}} dport {{.Port}} dnat ip to {{.Via}}
		{{- end}}
	}
	chain from_outside {
		type nat hook prerouting priority dstnat
		ip daddr != 127.0.0.0/8 fib daddr type local jump published
	}
	chain from_host {
		type nat hook output priority -100
		fib daddr type local jump published
	}
	chain source {
		type nat hook postrouting priority srcnat
		ip saddr {{.Block}} masquerade
		oifname "{{.Link}}" ip saddr 127.0.0.0/8 masquerade
	}
	chain inbound {
		type filter hook forward priority filter
		oifname "{{.Link}}" ct state established,related accept
		oifname "{{.Link}}" ct status dnat accept
		oifname "{{.Link}}" drop
	}
`))

var cellRules = template.Must(template.New("cell").Parse(`
	chain transit {
		type nat hook prerouting priority dstnat - 1
		{{- range .}}{{if .Address.IsValid}}
		ip daddr {{.Via}} {{.Protocol}} dport {{.Port}} dnat ip to {{.Target}}
		{{- end}}{{end}}
	}
`))

// notARouter applies while forwarding is on only because we turned it on.
// Bridges pass, so that a Docker or libvirt started later still works.
var notARouter = template.Must(template.New("router").Parse(`
	chain not_a_router {
		type filter hook forward priority filter
		iifname "{{.}}*" accept
		oifname "{{.}}*" accept
		meta iifkind "bridge" accept
		meta oifkind "bridge" accept
		meta nfproto ipv4 drop
	}
`))

func (l Link) loadHostRules(forwards []forward) error {
	return loadTable(l.name(), hostRules, struct {
		Link     string
		Block    netip.Prefix
		Forwards []forward
	}{l.name(), netip.PrefixFrom(l.address(0), slotBits), forwards})
}

func loadCellRules(forwards []forward) error { return loadTable(linkPrefix, cellRules, forwards) }

// loadTable replaces a table in one transaction.
func loadTable(name string, chains *template.Template, data any) error {
	var body strings.Builder
	if err := chains.Execute(&body, data); err != nil {
		return err
	}
	return nft(fmt.Sprintf("%stable inet %s {%s}\n", dropScript(name), name, &body))
}

func dropTable(name string) error { return nft(dropScript(name)) }

// dropScript adds the table first, since deleting a missing one is an error.
func dropScript(name string) string {
	return fmt.Sprintf("add table inet %s\ndelete table inet %[1]s\n", name)
}

func nft(script string) error {
	cmd := exec.Command("nft", "-f", "-")
	cmd.Stdin = strings.NewReader(script)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("nft: %w: %s", err, bytes.TrimSpace(output))
	}
	return nil
}

const forwarding = "net.ipv4.ip_forward"

var forwardingLock sync.Mutex

func startForwarding() error {
	forwardingLock.Lock()
	defer forwardingLock.Unlock()
	if current, err := os.ReadFile(sysctlPath(forwarding)); err != nil || current[0] == '1' {
		return err
	}
	if err := loadTable(linkPrefix, notARouter, linkPrefix); err != nil {
		return err
	}
	return setSysctl(forwarding, "1")
}

// stopForwardingIfUnused undoes startForwarding after the last link has gone.
// Forwarding stays on if a bridge has appeared that may rely on it.
func stopForwardingIfUnused() error {
	forwardingLock.Lock()
	defer forwardingLock.Unlock()
	links, err := netlink.LinkList()
	if err != nil {
		return err
	}
	if slices.ContainsFunc(links, func(l netlink.Link) bool { return strings.HasPrefix(l.Attrs().Name, linkPrefix) }) {
		return nil
	}
	if weStartedIt := nft("list table inet "+linkPrefix) == nil; !weStartedIt {
		return nil
	}
	if !slices.ContainsFunc(links, func(l netlink.Link) bool { return l.Type() == "bridge" }) {
		if err := setSysctl(forwarding, "0"); err != nil {
			return err
		}
	}
	return dropTable(linkPrefix)
}
