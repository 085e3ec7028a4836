package retention

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"bulkhead/forkctl/catalog"
)

const noon = catalog.Stamp(1_800_000_000_000)

// at gives every checkpoint a wall time that runs backwards, which nothing may depend on.
func at(offset time.Duration, cause catalog.Cause) catalog.Checkpoint {
	return catalog.Checkpoint{ID: fmt.Sprint(cause, "@", offset), Time: time.Unix(1e9, 0).Add(-offset), Stamp: noon.Add(offset), Cause: cause}
}

func ids(checkpoints []catalog.Checkpoint) (names []string) {
	for _, c := range checkpoints {
		names = append(names, c.ID)
	}
	return names
}

func thinned(checkpoints []catalog.Checkpoint, now catalog.Stamp) []catalog.Checkpoint {
	expired := ids(Expired(checkpoints, now))
	return slices.DeleteFunc(checkpoints, func(c catalog.Checkpoint) bool { return slices.Contains(expired, c.ID) })
}

func TestExpired(t *testing.T) {
	for name, test := range map[string]struct {
		checkpoints []catalog.Checkpoint
		after       time.Duration
		want        []string
	}{
		"every loss of data stays for its first day": {[]catalog.Checkpoint{volume(0), volume(time.Second), volume(2 * time.Second)}, 23 * time.Hour, nil},
		"and is thinned after it":                    {[]catalog.Checkpoint{volume(0), volume(time.Second), volume(2 * time.Second)}, 25 * time.Hour, []string{"loss@1s"}},
		"removed containers are thinned sooner":      {[]catalog.Checkpoint{container(0), container(time.Second), container(time.Hour)}, 2 * time.Hour, []string{"loss@1s"}},
		"and never push out a loss of data":          {[]catalog.Checkpoint{container(0), volume(time.Second), volume(time.Hour)}, 2 * day, nil},
		"the newest stays at any age":                {[]catalog.Checkpoint{at(0, catalog.Routine), at(time.Hour, catalog.Routine)}, 90 * day, []string{"routine@0s"}},
		"manual ones stay":                           {[]catalog.Checkpoint{at(0, catalog.Asked), at(time.Second, catalog.Asked)}, 900 * day, nil},
		"one without a stamp goes by its wall time": {
			[]catalog.Checkpoint{{ID: "old", Time: time.UnixMilli(int64(noon.Add(-8 * day))), Cause: catalog.Routine}, {ID: "young", Time: time.UnixMilli(int64(noon)), Cause: catalog.Routine}, at(time.Hour, catalog.Routine)},
			time.Hour, []string{"old"},
		},
	} {
		require.Equal(t, test.want, ids(Expired(test.checkpoints, noon.Add(test.after))), name)
	}
}

func TestNoBurstPushesOutTheLastGoodCheckpoint(t *testing.T) {
	good, asked := at(0, catalog.Loss), at(-90*day, catalog.Asked)
	kept := []catalog.Checkpoint{asked, at(-2*day, catalog.Loss), at(-time.Second, catalog.Routine), good}
	for i := 1; i <= 20_000; i++ { // Ten calls a second, for over half an hour.
		c := at(time.Duration(i)*100*time.Millisecond, catalog.Loss)
		if kept = append(kept, c); i%100 == 0 {
			kept = thinned(kept, c.Stamp)
		}
	}
	require.Less(t, len(kept), 400)
	found, err := LastGood(kept, nil)
	require.NoError(t, err)
	require.Equal(t, good.ID, found.ID)
	for age := time.Hour; age < 7*day; age += time.Hour {
		kept = thinned(kept, noon.Add(age))
		require.Contains(t, ids(kept), good.ID, "after %v", age)
	}
	kept = thinned(kept, noon.Add(60*day))
	require.Len(t, kept, 3, "the one asked for, and the newest of each class")
	require.Contains(t, ids(kept), asked.ID)
}

func TestHourlyCheckpointsThinToDaily(t *testing.T) {
	var kept []catalog.Checkpoint
	for hour := range 24 * 30 {
		c := at(time.Duration(hour)*time.Hour, catalog.Routine)
		kept = thinned(append(kept, c), c.Stamp)
	}
	if span := kept[len(kept)-1].Stamp.Sub(kept[0].Stamp); len(kept) < 24+5 || len(kept) > 24+8 || span < 6*day || span > 7*day {
		t.Errorf("%d are kept, over %v", len(kept), span)
	}
}
