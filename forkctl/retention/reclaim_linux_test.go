package retention

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"bulkhead/forkctl/catalog"
)

func TestOrder(t *testing.T) {
	someTime := time.Unix(1e9, 0)
	fork := func(name string, work catalog.Work, edit func(*Repo)) Repo {
		repo := Repo{Repo: catalog.Repo{GUID: name, Name: name, Kind: catalog.Fork, ParentGUID: "shop", Work: work, Created: someTime, Expires: someTime}}
		if edit != nil {
			edit(&repo)
		}
		return repo
	}
	repos := []Repo{
		fork("in use", catalog.WorkNone, func(r *Repo) { r.InUse = true }),
		fork("unreviewed", catalog.WorkUnreviewed, nil),
		fork("reviewed", catalog.WorkReviewed, nil),
		fork("never expires", catalog.WorkNone, func(r *Repo) { r.Expires = time.Time{} }),
		fork("orphan", catalog.WorkNone, func(r *Repo) { r.ParentGUID = "deleted" }),
		fork("unchanged", catalog.WorkNone, nil),
		fork("never started", "", func(r *Repo) { r.Unprepared, r.Created = true, someTime.Add(-time.Hour) }),
		fork("trashed", catalog.WorkUnreviewed, func(r *Repo) { r.Trashed = someTime }),
		{Repo: catalog.Repo{GUID: "shop", Name: "shop", Kind: catalog.Grand, Checkpoints: []catalog.Checkpoint{
			at(-9*day, catalog.Asked), volume(-2 * day), at(-3*time.Hour, catalog.Routine), volume(-time.Hour), at(-time.Minute, catalog.Routine),
		}}},
		{Repo: catalog.Repo{GUID: "deleted", Name: "deleted", Kind: "of a later release", Trashed: someTime, Checkpoints: []catalog.Checkpoint{
			at(-5*time.Hour, catalog.Routine), volume(-3 * day), at(-4*time.Hour, catalog.Routine),
		}}},
	}
	var got []string
	for _, c := range Order(repos, noon) {
		got = append(got, fmt.Sprint(c.Rank.GoesAt(), " ", c))
	}
	require.Equal(t, []string{
		"2 checkpoint routine@-5h0m0s of deleted",
		"2 checkpoint routine@-3h0m0s of shop",
		"3 checkpoint routine@-4h0m0s of deleted",
		"3 checkpoint routine@-1m0s of shop",
		"3 the fork trashed",
		"3 the fork never started",
		"3 the fork unchanged",
		"4 checkpoint loss@-48h0m0s of shop",
		"4 checkpoint asked@-216h0m0s of shop",
		"4 the fork reviewed",
		"4 the fork never expires",
		"4 the fork orphan",
		"4 checkpoint loss@-1h0m0s of shop",
		"4 the fork unreviewed",
		"4 the fork in use",
	}, got)
}

func TestNextPassesOverWhatHoldsLittle(t *testing.T) {
	order := []Candidate{{Rank: RoutineCheckpoint, Name: "routine"}, {Rank: ManualCheckpoint, Name: "manual"}, {Rank: ForkInUse, Name: "fork"}}
	for want, mebibytes := range map[string]map[string]int64{
		"routine": {"routine": 4, "manual": 900, "fork": 900},
		"manual":  {"routine": 3, "manual": 64, "fork": 900},
		"fork":    {"manual": 63, "fork": 64},
		"":        {"routine": 1, "manual": 1, "fork": 1},
	} {
		next, found := Next(order, func(c ...Candidate) int64 { return mebibytes[c[0].Name] << 20 })
		require.Equal(t, want, next.Name)
		require.Equal(t, want != "", found)
	}
}

func TestManySmallOnesGoBeforeALaterRank(t *testing.T) {
	order := []Candidate{{Rank: ManualCheckpoint, Name: "a"}, {Rank: ManualCheckpoint, Name: "b"}, {Rank: ManualCheckpoint, Name: "c"}, {Rank: ForkInUse, Name: "fork"}}
	alone := map[string]int64{"a": 40, "b": 50, "c": 50, "fork": 900}
	for together, want := range map[int64]string{140: "b", 50: "fork"} { // They hold different data, or the same.
		next, _ := Next(order, func(c ...Candidate) int64 {
			if len(c) > 1 {
				return together << 20
			}
			return alone[c[0].Name] << 20
		})
		require.Equal(t, want, next.Name)
	}
}

func TestPressure(t *testing.T) {
	for room, want := range map[int64]Pressure{0: Critical, 49: Critical, 50: VeryShort, 74: VeryShort, 75: Short, 149: Short, 150: Low, 199: Low, 200: Ample} {
		require.Equal(t, want, PressureOf(room, 100), "with %d", room)
	}
}

func TestAnnouncedLossOutlastsOtherRemovals(t *testing.T) {
	loss := catalog.Reclaimed{At: noon, Checkpoint: volume(0)}
	list := Announce(nil, loss)
	for i := range 50 {
		list = Announce(list, catalog.Reclaimed{At: noon, Fork: fmt.Sprint(i)})
		list = Announce(list, catalog.Reclaimed{At: noon, Checkpoint: at(0, catalog.Asked)})
	}
	require.Len(t, list, 1+2*maxAnnounced)
	require.Equal(t, loss, list[0])
	require.True(t, slices.ContainsFunc(list, func(gone catalog.Reclaimed) bool { return gone.Fork == "49" }))
	require.Empty(t, Announced(list, noon.Add(8*day)))
}
