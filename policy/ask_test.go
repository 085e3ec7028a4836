package policy

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func decideUnder(t *testing.T, rules string) Decision {
	t.Helper()
	path := filepath.Join(t.TempDir(), "p.rego")
	require.NoError(t, os.WriteFile(path, []byte("package bulkhead.docker\n"+rules), 0o600))
	p, err := Load(t.Context(), Source{Package: Docker, Preset: "none", Paths: []string{path}})
	require.NoError(t, err)
	input := struct{ Operation string }{"SystemPing"}
	first := p.Decide(t.Context(), input)
	require.Equal(t, first, p.Decide(t.Context(), input), "a remembered verdict differs")
	return first
}

func TestAskAndTrial(t *testing.T) {
	const allow, ask, deny = "allow := true\n", `ask contains {"rule": "a", "message": "m"}` + "\n", `deny contains {"rule": "d", "message": "m"}` + "\n"
	for rules, want := range map[string]struct {
		refusedBy   string
		asks, trial int
	}{
		allow:              {},
		allow + ask:        {refusedBy: "a", asks: 1},
		ask:                {refusedBy: RuleNotAllowed},
		allow + ask + deny: {refusedBy: "d"},

		allow + ask + `waive contains "a"`:        {},
		allow + ask + `trial contains "a"`:        {trial: 1},
		allow + deny + `trial contains "d"`:       {trial: 1},
		allow + ask + deny + `trial contains "d"`: {refusedBy: "a", asks: 1, trial: 1},
		deny + `trial contains "d"`:               {refusedBy: RuleNotAllowed, trial: 1},

		allow + `ask contains "why"`: {refusedBy: RuleCustom, asks: 1},
		allow + `ask := true`:        {refusedBy: RuleError},
		allow + `ask contains {"message": "m", "approver": "anyone"}`:     {refusedBy: RuleError},
		allow + `ask contains {"message": "m", "approvr": "other-admin"}`: {refusedBy: RuleError},
		allow + `ask contains {"message": "m", "for": "1h; rm x"}`:        {refusedBy: RuleError},
	} {
		d := decideUnder(t, rules)
		require.Equal(t, want.refusedBy == "", d.Allowed, rules)
		if !d.Allowed {
			require.Equal(t, want.refusedBy, d.Violations[0].Rule, rules)
		}
		require.Len(t, d.Asks, want.asks, rules)
		require.Len(t, d.Trial, want.trial, rules)
	}
}

func TestAnApprovalLiftsOnlyItsOwnAsksWhileItLasts(t *testing.T) {
	both := decideUnder(t, "allow := true\nask contains \"one\"\nask contains \"two\"")
	live, end := context.WithCancel(t.Context())
	one, two := Approval{ID: "1", Asks: both.Asks[:1], Live: live}, Approval{ID: "2", Asks: both.Asks[1:], Live: t.Context()}
	require.False(t, both.Under([]Approval{one}, SameRule).Allowed)
	require.True(t, both.Under([]Approval{one, two}, SameRule).Allowed)
	require.False(t, decideUnder(t, "allow := true\nask contains \"one\"\ndeny contains \"one\"").Under([]Approval{one}, SameRule).Allowed)
	end()
	require.False(t, both.Under([]Approval{one, two}, SameRule).Allowed)
}
