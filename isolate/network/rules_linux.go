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
		ip daddr != 127.0.0.0/8 fib daddr type local jump published
		meta nfproto ipv6 fib daddr type local jump published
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

func (l Link) loadHostRules(forwards []forward) error {
	return loadTable(l.name(), hostRules, struct {
		Link     string
		Block    netip.Prefix
		Cell6    netip.Addr
		Forwards []forward
	}{l.name(), netip.PrefixFrom(l.address(0), slotBits), l.cell6(), forwards})
}

func loadCellRules(forwards []forward) error { return loadTable(linkPrefix, cellRules, forwards) }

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
