package egress

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func testSets(t testing.TB) Sets {
	t.Helper()
	sets, err := NewSets(nil, Sets{"registries": {{"registry.example.com", 443}}, "packages": {{"mirror.example.org", webPorts}}})
	require.NoError(t, err)
	return sets
}

func rules(t testing.TB, text string) []Rule {
	t.Helper()
	parsed, err := testSets(t).Parse(strings.Fields(text))
	require.NoError(t, err)
	return parsed
}

func TestParseRule(t *testing.T) {
	for text, want := range map[string]string{
		"API.Example.com.": "api.example.com", "a.example.com:0443": "a.example.com:443", "*.example.com:*": "*.example.com:*", "*": "*",
		"192.0.2.7:22": "192.0.2.7:22", "[2001:DB8::1]:22": "[2001:db8::1]:22", "::ffff:192.0.2.7": "192.0.2.7", "@registries": "@registries",
	} {
		rule, err := ParseRule(text)
		if again, _ := ParseRule(rule.String()); err != nil || rule.String() != want || again != rule {
			t.Errorf("%q is %q (%v), want %q", text, rule, err, want)
		}
	}
	for _, text := range []string{
		"", "localhost", "https://example.com", "192.0.2.0/24", "example.com:0", "example.com:65536", "example.com:", "a.*.com", "*example.com",
		"3221225986", "192.0.2", "0xc0.0.2.2", "bücher.example", "\u212aey.example", "a b.example.com", "@registries:443", "[2001:db8::1%eth0]:22", strings.Repeat("a.", 127) + "com",
	} {
		if rule, err := ParseRule(text); !errors.Is(err, ErrBadRule) {
			t.Errorf("%q is taken as %q", text, rule)
		}
	}
}

func TestAccess(t *testing.T) {
	sets := testSets(t)
	for _, c := range []struct {
		changes, to string
		want        reach
	}{
		{"example.com", "example.com:80", everything},
		{"example.com", "example.com:22", nothing},
		{"example.com", "a.example.com:80", nothing},
		{"*.example.com", "a.b.example.com:443", everything},
		{"*.example.com", "example.com:443", nothing},
		{"*.example.com", "badexample.com:443", nothing},
		{"*:*", "192.0.2.2:80", nothing},
		{"*.example.com:* -a.example.com", "a.example.com:22", nothing},
		{"*.example.com:* -a.example.com:22", "a.example.com:23", everything},
		{"*:* -*.example.com a.example.com", "a.example.com:80", everything},
		{"*:* -*.example.com a.example.com", "b.example.com:80", nothing},
		{"@packages", "mirror.example.org:80", pulls},
		{"@packages mirror.example.org", "mirror.example.org:80", everything},
		{"@packages -mirror.example.org", "mirror.example.org:80", nothing},
		{"@registries -*", "registry.example.com:443", nothing},
		{"@registries", "registry.example.com:443", pulls},
		{"*:*", "registry.example.com:443", pulls},
		{"registry.example.com @registries", "registry.example.com:443", everything},
	} {
		var access Access
		for change := range strings.FieldsSeq(c.changes) {
			if text, denied := strings.CutPrefix(change, "-"); denied {
				access = sets.Deny(access, rules(t, text))
			} else {
				access = sets.Allow(access, rules(t, text))
			}
		}
		if got := sets.grantOf(access, rules(t, c.to)[0]).reach; got != c.want {
			t.Errorf("after %s, %s has reach %d, want %d", c.changes, c.to, got, c.want)
		}
	}
}

func TestBeyond(t *testing.T) {
	for _, c := range []struct{ limit, within, beyond string }{
		{"*.example.com", "a.example.com:443 *.a.example.com", "example.com a.example.com:22 a.example.com:* * registry.example.com:443"},
		{"a.example.com:443", "a.example.com:443", "a.example.com"},
		{"*:*", "@packages *.example.com", "192.0.2.2:80 registry.example.com:* @registries"},
		{"@registries @packages", "@registries @packages", "mirror.example.org:80 registry.example.com:443"},
	} {
		got := testSets(t).Beyond(rules(t, c.limit), rules(t, c.within+" "+c.beyond))
		if fmt.Sprint(got) != "["+c.beyond+"]" {
			t.Errorf("beyond %s: %s, want %s", c.limit, got, c.beyond)
		}
	}
}
