package egress

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"unicode"

	"bulkhead/internal/fault"
	"bulkhead/internal/lazy"
)

// ErrBadRule marks text that names no destination.
var ErrBadRule = fault.New(fault.Usage, "is not a destination").Try("See the forms of a destination", "bulkhead", "egress", "allow", "--help")

// The values of Rule.Port that stand for several.
const (
	webPorts = 0
	anyPort  = -1
)

const maxNameLength = 253

var (
	// The last label begins with a letter, so that no resolver reads a name as a number.
	hostName = lazy.Regexp(`^([a-z0-9_][a-z0-9_-]{0,62}\.)+[a-z][a-z0-9-]{0,62}$`)
	setName  = lazy.Regexp(`^@[a-z][a-z0-9-]{0,62}$`)
)

func isName(host string) bool { return len(host) <= maxNameLength && hostName.MatchString(host) }

// canonical converts only ASCII to lower case, because a server does not treat the Kelvin sign as a K.
func canonical(host string) string {
	return strings.TrimSuffix(strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII {
			return r
		}
		return unicode.ToLower(r)
	}, host), ".")
}

// Rule names destinations: NAME, *.DOMAIN, * or ADDRESS, each with an optional
// :PORT or :*, or @SET.
type Rule struct {
	Host string
	Port int
}

// ParseRule reads a rule. Without a port it means 80 and 443.
func ParseRule(text string) (Rule, error) {
	bad := func(why string) (Rule, error) { return Rule{}, fmt.Errorf("%.300q %w: %s", text, ErrBadRule, why) }
	if strings.Contains(text, "/") {
		return bad("give a host, not a URL or a range")
	}
	if setName.MatchString(text) {
		return Rule{Host: text}, nil
	}
	rule := Rule{Host: canonical(text)}
	if host, port, err := net.SplitHostPort(text); err == nil {
		number, err := strconv.ParseUint(port, 10, 16)
		if rule = (Rule{canonical(host), int(number)}); port == "*" {
			rule.Port = anyPort
		} else if err != nil || number == 0 {
			return bad("a port is a number from 1 to 65535, or *")
		}
	}
	if address, err := netip.ParseAddr(rule.Host); err == nil && address.Zone() == "" {
		rule.Host = address.Unmap().String()
	} else if name, wild := strings.CutPrefix(rule.Host, "*."); rule.Host != "*" && !isName(name) && (!wild || !isName("x."+name)) {
		return bad("give a full host name in ASCII, such as api.example.com or *.example.com")
	}
	return rule, nil
}

func (r Rule) String() string {
	switch r.Port {
	case webPorts:
		return r.Host
	case anyPort:
		return net.JoinHostPort(r.Host, "*")
	default:
		return net.JoinHostPort(r.Host, strconv.Itoa(r.Port))
	}
}

// MarshalText implements encoding.TextMarshaler.
func (r Rule) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Rule) UnmarshalText(text []byte) (err error) {
	*r, err = ParseRule(string(text))
	return err
}

// Address returns the address that the rule names, if it names one.
func (r Rule) Address() (netip.Addr, bool) {
	address, err := netip.ParseAddr(r.Host)
	return address, err == nil
}

// IsSet reports whether the rule names a set.
func (r Rule) IsSet() bool { return strings.HasPrefix(r.Host, "@") }

// covers holds if r names all that other does. Neither is a set.
func (r Rule) covers(other Rule) bool { return r.coversHost(other) && r.coversPort(other) }

func (r Rule) overlaps(other Rule) bool {
	return (r.coversHost(other) || other.coversHost(r)) && (r.coversPort(other) || other.coversPort(r))
}

// A wildcard stands for names only: an address has to be spelled out.
func (r Rule) coversHost(other Rule) bool {
	suffix, wild := strings.CutPrefix(r.Host, "*")
	if !wild || !strings.HasSuffix(other.Host, suffix) {
		return r.Host == other.Host
	}
	_, isAddress := other.Address()
	return !isAddress
}

func (r Rule) coversPort(other Rule) bool {
	return r.Port == anyPort || r.Port == other.Port || r.Port == webPorts && isWebPort(other.Port)
}

func isWebPort(port int) bool { return port == 80 || port == 443 }

// ShareAHost reports whether some name is covered by a rule of each list. A rule that cannot be read covers all.
func ShareAHost(a, b []string) bool {
	for _, one := range a {
		for _, other := range b {
			x, xErr := ParseRule(one)
			y, yErr := ParseRule(other)
			if xErr != nil || yErr != nil || x.coversHost(y) || y.coversHost(x) {
				return true
			}
		}
	}
	return false
}
