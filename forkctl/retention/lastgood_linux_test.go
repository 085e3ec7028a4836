package retention

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"bulkhead/forkctl/catalog"
)

func outcome(offset time.Duration, container string, before ...string) catalog.Checkpoint {
	c := at(offset, catalog.Loss)
	return WithOutcome([]catalog.Checkpoint{c}, c.ID, container, before, []string{"kept"})[0]
}

func volume(offset time.Duration) catalog.Checkpoint    { return outcome(offset, "", "data", "kept") }
func container(offset time.Duration) catalog.Checkpoint { return outcome(offset, "web", "kept") }
func harmless(offset time.Duration) catalog.Checkpoint  { return outcome(offset, "", "kept") }

func afterUse(c catalog.Checkpoint) catalog.Checkpoint {
	c.AfterUse = true
	return c
}

func reset(offset time.Duration) catalog.Checkpoint {
	c := at(offset, catalog.Replaced)
	c.ResetTo = "any"
	return c
}

func TestLastGood(t *testing.T) {
	const s, m, h = time.Second, time.Minute, time.Hour
	deployment := at(0, catalog.Loss)
	deployment.Removed = &catalog.Removed{Files: true}
	type list = []catalog.Checkpoint
	for name, test := range map[string]struct {
		checkpoints, gone list
		doubt             Doubt
		// want is the answer, or what is listed with the doubt.
		want []string
	}{
		"down -v":                          {checkpoints: list{container(0), at(s, catalog.Routine), container(20 * s), volume(21 * s)}, want: []string{"loss@0s"}},
		"a harmless prune after it":        {checkpoints: list{volume(0), afterUse(harmless(65 * s))}, want: []string{"loss@0s"}},
		"a harmless prune just before it":  {checkpoints: list{harmless(0), volume(s)}, want: []string{"loss@1s"}},
		"only a harmless prune":            {checkpoints: list{harmless(0), at(m, catalog.Routine)}, doubt: NoLoss},
		"no checkpoint":                    {doubt: NoLoss},
		"an outcome that is not known":     {checkpoints: list{at(0, catalog.Loss)}, want: []string{"loss@0s"}},
		"two losses":                       {checkpoints: list{volume(0), volume(3 * h)}, doubt: Ambiguous, want: []string{"loss@3h0m0s", "loss@0s"}},
		"two losses, with use between":     {checkpoints: list{volume(0), afterUse(volume(s))}, doubt: Ambiguous, want: []string{"loss@1s", "loss@0s"}},
		"use before a harmless call":       {checkpoints: list{volume(0), afterUse(harmless(s)), volume(2 * s)}, doubt: Ambiguous, want: []string{"loss@2s", "loss@0s"}},
		"two losses, days apart":           {checkpoints: list{volume(0), volume(2 * day)}, want: []string{"loss@48h0m0s"}},
		"a container, and then data":       {checkpoints: list{container(0), afterUse(volume(s))}, want: []string{"loss@1s"}},
		"data, and then a container":       {checkpoints: list{volume(0), container(2 * h)}, doubt: Ambiguous, want: []string{"loss@2h0m0s", "loss@0s"}},
		"a deployment, and then data":      {checkpoints: list{deployment, afterUse(volume(s))}, want: []string{"loss@1s"}},
		"long use afterwards":              {checkpoints: list{volume(0), at(2*h, catalog.Routine)}, doubt: Stale, want: []string{"loss@0s"}},
		"a changed secret is no use":       {checkpoints: list{volume(0), at(2*h, catalog.Replaced)}, want: []string{"loss@0s"}},
		"a loss that was undone":           {checkpoints: list{volume(0), reset(m)}, doubt: NoLoss, want: []string{"loss@0s"}},
		"a new loss after one was undone":  {checkpoints: list{volume(0), reset(m), volume(2 * m)}, want: []string{"loss@2m0s"}},
		"the first of the run is gone":     {checkpoints: list{volume(s)}, gone: list{volume(0)}, doubt: Reclaimed, want: []string{"loss@1s"}},
		"a later loss is gone":             {checkpoints: list{volume(0)}, gone: list{volume(5 * m)}, doubt: Reclaimed, want: []string{"loss@0s"}},
		"one within the run is gone":       {checkpoints: list{volume(0), volume(2 * s)}, gone: list{volume(s)}, want: []string{"loss@0s"}},
		"one from before a reset is gone":  {checkpoints: list{reset(m), volume(2 * m)}, gone: list{volume(0)}, want: []string{"loss@2m0s"}},
		"a manual one, or a fork, is gone": {checkpoints: list{volume(s)}, gone: list{at(0, catalog.Asked), {}}, want: []string{"loss@1s"}},
	} {
		var reclaimed []catalog.Reclaimed
		for _, c := range test.gone {
			reclaimed = append(reclaimed, catalog.Reclaimed{Checkpoint: c})
		}
		good, err := LastGood(test.checkpoints, reclaimed)
		got, doubt := list{good}, Doubt("")
		if refused, ok := errors.AsType[*LastGoodError](err); ok {
			got, doubt = nil, refused.Doubt
			for _, incident := range refused.Incidents {
				got = append(got, incident.Point())
			}
		}
		require.Equal(t, test.doubt, doubt, name)
		require.Equal(t, test.want, ids(got), name)
	}
}

func TestOutcomeNamesAFewVolumes(t *testing.T) {
	got := outcome(0, "web", "a", "b", "c", "d", "e", "f", "kept")
	require.Equal(t, &catalog.Removed{Container: "web", Volumes: []string{"a", "b", "c", "d", "e"}, VolumeCount: 6}, got.Removed)
}
