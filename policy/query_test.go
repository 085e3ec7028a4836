package policy

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A deadline in the past is what a query finds after the machine has stalled.
func TestAStallDoesNotTimeAQueryOut(t *testing.T) {
	past := time.Now().Add(-time.Minute)
	const rule = `deny contains {"rule": "never", "message": "never"} if { some a in numbers.range(1, input.size); some b in numbers.range(1, input.size); a + b < 0 }`
	p := loadUnchecked(t, rule)

	d, err := p.verdictOn(t.Context(), map[string]int{"size": 20}, past)
	require.NoError(t, err)
	require.True(t, d.Allowed)

	_, err = p.verdictOn(t.Context(), map[string]int{"size": 100_000}, past)
	require.ErrorContains(t, err, "no decision within")
}
