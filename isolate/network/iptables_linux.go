package network

import (
	"bytes"
	"fmt"
	"log/slog"
	"os/exec"
	"strings"

	"bulkhead/internal/lazy"
)

// Docker and ufw set the policy of iptables' FORWARD chain to DROP, and no accept in a table of our
// own can outweigh that. So a jump is appended there: the rules before it still apply, and the
// policy does not. What may enter a link is up to its `inbound` chain, and the networks of the host's
// own Docker stay as closed as Docker made them.
const (
	passChain = "BULKHEAD"
	passRules = `:BULKHEAD - [0:0]
-A BULKHEAD -o bulkhead+ -j ACCEPT
-A BULKHEAD -o docker0 -j RETURN
-A BULKHEAD -o br-+ -j RETURN
-A BULKHEAD -i bulkhead+ -j ACCEPT
`
)

// jumps lead to passChain. The second passes what a link's own rules have sent to the host's loopback.
func (f family) jumps() []string {
	if f == ipv6 {
		return []string{"FORWARD -j " + passChain}
	}
	return []string{"FORWARD -j " + passChain, "INPUT -d 127.0.0.0/8 -j " + passChain}
}

// passHostFirewall acts even while the policy is ACCEPT, since `ufw enable` can come at any time. A
// host whose iptables does not work has no such policy, and a failure opens nothing.
func (f family) passHostFirewall() {
	var jumps strings.Builder
	for _, jump := range f.jumps() {
		if !f.has(jump) {
			fmt.Fprintln(&jumps, "-A", jump)
		}
	}
	if err := f.changeFilter(passRules + jumps.String()); err != nil {
		slog.Warn("let grands' traffic through the host's firewall", "error", err)
	}
}

func (f family) leaveHostFirewall() error {
	var jumps strings.Builder
	for _, jump := range f.jumps() {
		if f.has(jump) {
			fmt.Fprintln(&jumps, "-D", jump)
		}
	}
	if jumps.Len() == 0 {
		return nil
	}
	if err := f.changeFilter(jumps.String() + "-F " + passChain + "\n-X " + passChain + "\n"); err != nil {
		return err
	}
	// If it was we who made iptables create its table, this is all that is left in it.
	table := "table " + f.nftName + " filter"
	listed, _ := exec.Command("nft", "list "+table).Output() // The legacy iptables has none.
	if emptyChain().ReplaceAllString(strings.Join(strings.Fields(string(listed)), " "), "") == table+" { }" {
		return nft("delete " + table)
	}
	return nil
}

var emptyChain = lazy.Regexp(` chain (FORWARD|INPUT) \{ type filter hook \w+ priority filter; policy accept; \}`)

func (f family) has(jump string) bool {
	return exec.Command(f.iptables, strings.Fields("--wait -C "+jump)...).Run() == nil
}

// changeFilter applies rules in one step, and leaves all others as they are.
func (f family) changeFilter(rules string) error {
	cmd := exec.Command(f.iptables+"-restore", "--wait", "--noflush")
	cmd.Stdin = strings.NewReader("*filter\n" + rules + "COMMIT\n")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", f.iptables, err, bytes.TrimSpace(output))
	}
	return nil
}
