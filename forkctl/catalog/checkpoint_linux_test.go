package catalog

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

var noon = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)

func at(offset time.Duration, cause Cause) Checkpoint {
	return Checkpoint{ID: fmt.Sprint(cause, offset), Time: noon.Add(offset), Cause: cause}
}

func thinned(checkpoints []Checkpoint, now time.Time) []Checkpoint {
	expired := map[string]bool{}
	for _, c := range Expired(checkpoints, now) {
		expired[c.ID] = true
	}
	return slices.DeleteFunc(checkpoints, func(c Checkpoint) bool { return expired[c.ID] })
}

func has(checkpoints []Checkpoint, wanted Checkpoint) bool {
	return slices.ContainsFunc(checkpoints, func(c Checkpoint) bool { return c.ID == wanted.ID })
}

func TestNoBurstPushesOutTheLastGoodCheckpoint(t *testing.T) {
	good, asked := at(0, Loss), at(-90*day, Asked)
	kept := []Checkpoint{asked, at(-time.Hour, Loss), at(-time.Second, Routine), good}
	for i := 1; i <= 20_000; i++ { // Ten calls a second, for over half an hour.
		c := at(time.Duration(i)*100*time.Millisecond, Loss)
		if kept = append(kept, c); i%100 == 0 {
			kept = thinned(kept, c.Time)
		}
	}
	if len(kept) > 400 {
		t.Errorf("%d checkpoints are left of the burst", len(kept))
	}
	for age := time.Hour; age < 7*day; age += time.Hour {
		kept = thinned(kept, noon.Add(age))
		if found, _ := LastGood(kept); !has(kept, good) || age == time.Hour && found.ID != good.ID {
			t.Fatalf("after %v the last good one is %s, and %d are kept", age, found.ID, len(kept))
		}
	}
	if kept = thinned(kept, noon.Add(60*day)); len(kept) != 3 || !has(kept, asked) {
		t.Errorf("in the end %v are kept; want the one asked for, and the newest of each cause", kept)
	}
}

func TestHourlyCheckpointsThinToDaily(t *testing.T) {
	var kept []Checkpoint
	for hour := range 24 * 30 {
		c := at(time.Duration(hour)*time.Hour, Routine)
		kept = thinned(append(kept, c), c.Time)
	}
	if span := kept[len(kept)-1].Time.Sub(kept[0].Time); len(kept) < 24+5 || len(kept) > 24+8 || span < 6*day || span > 7*day {
		t.Errorf("%d are kept, over %v", len(kept), span)
	}
}

func TestLastGoodIsTheFirstOfTheLatestRun(t *testing.T) {
	first := at(0, Loss)
	checkpoints := []Checkpoint{at(-time.Hour, Loss), first, at(time.Second, Routine), at(20*time.Second, Loss), at(time.Hour, Replaced)}
	if good, _ := LastGood(checkpoints); good.ID != first.ID {
		t.Errorf("got %s", good.ID)
	}
	if good, found := LastGood(append(checkpoints, at(day, Routine))); found {
		t.Errorf("got %s, although the repo ran for a day after it", good.ID)
	}
}
