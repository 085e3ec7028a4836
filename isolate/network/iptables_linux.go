package network

import (
	"bytes"
	"fmt"
	"log/slog"
	"os/exec"
	"strings"
)

// Docker and ufw set the policy of iptables' FORWARD chain to DROP, and no accept in a table of our
// own can outweigh that. So one jump is appended there: the rules before it still apply, and the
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
	passJump = "FORWARD -j " + passChain + "\n"
)

// passHostFirewall acts even while the policy is ACCEPT, since `ufw enable` can come at any time. A
// host whose iptables does not work has no such policy, and a failure opens nothing.
func (f family) passHostFirewall() {
	rules := passRules
	if !f.hasJump() {
		rules += "-A " + passJump
	}
	if err := f.changeFilter(rules); err != nil {
		slog.Warn("let grands' traffic through the host's firewall", "error", err)
	}
}

func (f family) leaveHostFirewall() error {
	if !f.hasJump() {
		return nil
	}
	if err := f.changeFilter("-D " + passJump + "-F " + passChain + "\n-X " + passChain + "\n"); err != nil {
		return err
	}
	// If it was we who made iptables create its table, this is all that is left in it.
	table := "table " + f.nftName + " filter"
	listed, _ := exec.Command("nft", "list "+table).Output() // The legacy iptables has none.
	if strings.Join(strings.Fields(string(listed)), " ") == table+" { chain FORWARD { type filter hook forward priority filter; policy accept; } }" {
		return nft("delete " + table)
	}
	return nil
}

func (f family) hasJump() bool {
	return exec.Command(f.iptables, strings.Fields("--wait -C "+passJump)...).Run() == nil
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
