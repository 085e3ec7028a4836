package api

import (
	"fmt"
	"strings"
	"time"
)

const destinations = "A destination is NAME, *.DOMAIN or an address, with :PORT or :* (by default 80 and 443), or a set such as @registries or @packages."

// The operations on egress.
var (
	EgressAllow = Operation[EgressChange, Egress]{Info{
		Name: "egress.allow", Effect: Changes, Summary: "Let a fork connect to more outside hosts", Details: destinations,
		Example: "bulkhead egress allow shop:try api.example.com:443 '*.example.org' @registries",
	}}
	EgressDeny = Operation[EgressChange, Egress]{Info{
		Name: "egress.deny", Effect: Changes, Summary: "Take destinations from a fork, and cut its connections to them",
		Details: "A host without a port is denied on every port, and '*' denies every name.",
		Example: "bulkhead egress deny shop:try api.example.com",
	}}
	EgressLimit = Operation[EgressLimitParams, Egress]{Info{
		Name: "egress.limit", Effect: Changes, Summary: "Set what a repo's forks reach by default, and at most",
		Details: "New forks start with the default, and an agent cannot go past it. Nobody goes past the ceiling, in running forks either. " +
			"Either list can be the word none, to empty it, or host, to take that of config.toml again.\n\n" + destinations,
		Example: "bulkhead egress limit shop --default @registries --ceiling @registries --ceiling '*.example.com'",
	}}
	EgressLog = Operation[Named, EgressReport]{Info{
		Name: "egress.log", Effect: Reads, Summary: "Show what a fork may reach, what it reached and what was blocked",
		Example: "bulkhead egress log shop:try",
	}}
)

// The words that stand for a whole list in EgressLimitParams.
const (
	LimitNone = "none"
	LimitHost = "host"
)

// EgressChange is the parameters of EgressAllow and EgressDeny.
type EgressChange struct {
	Named
	To []string `json:"to" help:"a destination, instead of as an argument"`
}

// AuditTarget implements Described.
func (p EgressChange) AuditTarget() string { return strings.Join(p.To, " ") }

// EgressLimitParams are the parameters of EgressLimit. An empty list stays as it was.
type EgressLimitParams struct {
	Named
	Default []string `json:"default" help:"a destination that new forks get, and that an agent may ask for"`
	Ceiling []string `json:"ceiling" help:"a destination that a person may allow"`
}

// AuditTarget implements Described.
func (p EgressLimitParams) AuditTarget() string {
	return fmt.Sprintf("default %s, ceiling %s", p.Default, p.Ceiling)
}

// Egress is what a repo may reach.
type Egress struct {
	Name string `json:"name"`
	// Rules are oldest first; a later one overrides an earlier one.
	Rules   []EgressRule `json:"rules"`
	Default []string     `json:"default"`
	// Ceiling is null if there is none.
	Ceiling []string `json:"ceiling"`
}

// EgressRule allows or denies one destination.
type EgressRule struct {
	To    string `json:"to"`
	Allow bool   `json:"allow"`
}

// EgressReport is what a repo may reach, and what it tried to.
type EgressReport struct {
	Egress
	Destinations []EgressCount `json:"destinations"`
}

// EgressCount sums up the attempts at one destination that had one verdict: allowed, blocked or failed.
type EgressCount struct {
	Host string `json:"host"`
	// Port is 0 for a lookup, and for a protocol without ports.
	Port     int       `json:"port"`
	Verdict  string    `json:"verdict"`
	Rule     string    `json:"rule,omitempty"`
	Reason   string    `json:"reason,omitempty"`
	Count    int64     `json:"count"`
	Sent     int64     `json:"sent"`
	Received int64     `json:"received"`
	Last     time.Time `json:"last"`
}
