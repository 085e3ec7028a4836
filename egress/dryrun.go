package egress

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"bulkhead/policy"
)

// DryRun is a fork that exists only to show what a policy would make of its traffic.
type DryRun struct {
	Policy *policy.Policy
	Repo   Repo
	// Allowed are the fork's rules. If there are none, it is allowed the destination itself.
	Allowed []string
	// Credentials are the keys of the scoped credentials that a request uses.
	Credentials []string
	At          time.Time
}

// Judge takes HOST:PORT or "[METHOD] URL", and calls each with every step up to the first refusal.
// No name is looked up: it is taken to have a public address.
func (r DryRun) Judge(ctx context.Context, traffic string, each func(operation, target string, decision policy.Decision)) error {
	to, method, address, err := parseTraffic(traffic)
	if err != nil {
		return err
	}
	sets, err := NewSets(FindMirrors("/").Hosts, nil)
	if err != nil {
		return err
	}
	allowed, err := sets.Parse(r.Allowed)
	if err != nil {
		return err
	} else if len(allowed) == 0 {
		allowed = []Rule{to}
	}
	g := &Gateway{
		host: &Host{Sets: sets, Owns: func(netip.Addr) bool { return false }},
		fork: Fork{Repo: r.Repo, Access: func() (Access, Limits) { return sets.Allow(nil, allowed), Limits{} }},
	}
	steps := []input{g.describe(opResolve, to), g.describe(opConnect, to)}
	if steps[1].Address.Class = classPublic; !isName(to.Host) {
		ip, _ := to.Address()
		steps[1] = g.describeAddress(to, ip)
	}
	// The gateway sees no request inside other TLS.
	if in := g.describe(opRequest, to); address != nil && (address.Scheme == "http" || in.PullOnly || len(r.Credentials) > 0) {
		in.Method, in.Path, in.Query, in.Credentials = method, cmp.Or(address.Path, "/"), address.Query(), r.Credentials
		steps = append(steps, in)
	}
	for _, in := range steps {
		in.TimeNS = r.At.UnixNano()
		decision := r.Policy.Decide(ctx, in)
		if each(in.Operation, strings.TrimSpace(to.String()+" "+in.Method+" "+in.Path), decision); !decision.Allowed {
			break
		}
	}
	return nil
}

// parseTraffic returns no URL for a plain connection.
func parseTraffic(traffic string) (to Rule, method string, address *url.URL, err error) {
	method, destination, hasMethod := strings.Cut(traffic, " ")
	if !hasMethod {
		method, destination = "GET", traffic
	}
	if parsed, err := url.Parse(destination); err == nil && (parsed.Scheme == "http" || parsed.Scheme == "https") {
		if address, destination = parsed, parsed.Host; parsed.Port() == "" {
			destination += map[string]string{"http": ":80", "https": ":443"}[parsed.Scheme]
		}
	}
	to, err = ParseRule(destination)
	if _, isAddress := to.Address(); err != nil || to.Port <= 0 || !isName(to.Host) && !isAddress || hasMethod && address == nil {
		err = fmt.Errorf("%.300q is neither HOST:PORT nor a URL with an optional method before it", traffic)
	}
	return to, method, address, err
}
