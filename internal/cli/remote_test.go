package cli

import (
	"strings"
	"testing"

	"bulkhead/internal/caller"
	"bulkhead/internal/fault"
)

func TestARefusedOverrideNamesThePlatform(t *testing.T) {
	for platform, want := range map[string]string{"darwin": "on macOS", "windows": "on Windows", "linux": ""} {
		r := remote{name: "prod", claim: caller.Claim{AgentBy: "marker", Override: caller.Override{State: caller.Unverifiable}}}
		refusal := fault.Errorf(fault.Denied, "no").Try("Fork it", "bulkhead", "repo", "fork")
		r.adapt(refusal, platform)
		if got := refusal.Sentence(); !strings.Contains(got, want) || !strings.Contains(got, "bulkhead -m prod repo fork") || strings.Contains(got, "Linux") != (want != "") {
			t.Errorf("on %s: %s", platform, got)
		}
	}
}
