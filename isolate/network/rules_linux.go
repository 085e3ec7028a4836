package network

import (
	"bytes"
	"fmt"
	"net/netip"
	"os/exec"
	"strings"
	"text/template"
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

// routes is what changes in a link's rules.
type routes struct {
	Forwards []forward
	// ToHost are the ports of the cell's loopback that lead to the host's.
	ToHost []uint16
}

var hostRules = template.Must(template.New("host").Parse(`
	chain guard {
		type filter hook prerouting priority raw
		iifname "{{.Link}}" ip6 saddr fe80::/10 icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept
		iifname "{{.Link}}" ip6 saddr != {{.Cell6}} drop
		iifname "{{.Link}}" ip saddr != {{.Block}} drop
		iifname "{{.Link}}" ip daddr 127.0.0.0/8 drop
	}
	chain published {
		{{- range .Forwards}}
		{{- if .Via.Is6}}
		ip6 daddr != { ::1, fe80::/10 } {{.Protocol}} dport {{.Port}} dnat ip6 to {{.Via}}
		{{- else}}
		{{if .Address.IsValid}}ip daddr {{.Address}}{{else}}meta nfproto ipv4{{end}} {{.Protocol}} dport {{.Port}} dnat ip to {{.Via}}
		{{- end}}
		{{- end}}
	}
	chain from_outside {
		type nat hook prerouting priority dstnat
		{{- if .Resolver.IsValid}}
		iifname "{{.Link}}" ip daddr {{.Loopback}} meta l4proto { tcp, udp } th dport 53 dnat ip to {{.Resolver}}
		{{- end}}
		{{- range .ToHost}}
		iifname "{{$.Link}}" ip daddr {{$.Loopback}} meta l4proto { tcp, udp } th dport {{.}} dnat ip to 127.0.0.1
		{{- end}}
		ip daddr != 127.0.0.0/8 fib daddr type local jump published
		meta nfproto ipv6 fib daddr type local jump published
	}
	chain to_loopback {
		type nat hook input priority 100
		iifname "{{.Link}}" ip daddr 127.0.0.0/8 snat ip to 127.0.0.1
	}
	chain from_host {
		type nat hook output priority -100
		fib daddr type local jump published
	}
	chain source {
		type nat hook postrouting priority srcnat
		ip saddr {{.Block}} masquerade
		ip6 saddr {{.Cell6}} masquerade
		oifname "{{.Link}}" ip saddr 127.0.0.0/8 masquerade
	}
	chain inbound {
		type filter hook forward priority filter
		iifname "{{.Link}}" ip daddr {{.Loopback}} reject
		oifname "{{.Link}}" ct state established,related accept
		oifname "{{.Link}}" ct status dnat accept
		oifname "{{.Link}}" drop
	}
`))

var cellRules = template.Must(template.New("cell").Parse(`
	chain transit {
		type nat hook prerouting priority dstnat - 1
		{{- range .Forwards}}{{if .Address.IsValid}}
		ip daddr {{.Via}} {{.Protocol}} dport {{.Port}} dnat ip to {{.Target}}
		{{- end}}{{end}}
	}
	{{- if .ToHost}}
	chain to_host {
		type nat hook output priority -101
		{{- range .ToHost}}
		ip daddr 127.0.0.1 meta l4proto { tcp, udp } th dport {{.}} dnat ip to {{$.Loopback}}
		{{- end}}
	}
	chain source {
		type nat hook postrouting priority srcnat - 1
		ip daddr {{.Loopback}} masquerade
	}
	chain not_from_containers {
		type filter hook forward priority filter - 1
		ip daddr {{.Loopback}} th dport != 53 reject
	}
	{{- end}}
`))

// ruleData is what the templates read.
type ruleData struct {
	routes
	Link                      string
	Block                     netip.Prefix
	Cell6, Loopback, Resolver netip.Addr
}

func (l Link) loadHostRules(r routes) error {
	_, resolver := resolverForCells(readResolver())
	return loadTable(l.name(), hostRules, ruleData{r, l.name(), netip.PrefixFrom(l.address(0), slotBits), l.cell6(), hostLoopback, resolver})
}

func loadCellRules(r routes) error {
	return loadTable(linkPrefix, cellRules, ruleData{routes: r, Loopback: hostLoopback})
}

// loadTable replaces a table in one transaction.
func loadTable(name string, chains *template.Template, data any) error {
	var body strings.Builder
	if err := chains.Execute(&body, data); err != nil {
		return err
	}
	first := dropScript(name)
	if !hasTable(name) { // After a deletion, even of nothing, nft waits 15 ms for the kernel.
		first = "create table inet " + name + "\n"
	}
	return nft(fmt.Sprintf("%stable inet %s {%s}\n", first, name, &body))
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
