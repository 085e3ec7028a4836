package retention

import (
	"cmp"
	"slices"

	"bulkhead/forkctl/catalog"
)

// Pressure is how short of space the pool is.
type Pressure int

// The levels. Each allows what those before it do.
const (
	Ample Pressure = iota
	// Low is only reported.
	Low
	// Short removes routine checkpoints.
	Short
	// VeryShort removes forks that are in the trash, or idle and unused.
	VeryShort
	// Critical removes anything except a grand.
	Critical
)

// PressureOf compares the room that grands have left with the pool's reserve for them.
func PressureOf(room, reserve int64) Pressure {
	switch {
	case room < reserve/2:
		return Critical
	case room < reserve*3/4:
		return VeryShort
	case room < reserve*3/2:
		return Short
	case room < reserve*2:
		return Low
	}
	return Ample
}

// Rank is a place in the order in which space is reclaimed.
type Rank int

// The ranks, in the order of removal.
const (
	RoutineCheckpoint Rank = iota
	NewestRoutineCheckpoint
	TrashedFork
	UnchangedFork
	UndoCheckpoint
	ManualCheckpoint
	IdleFork
	RecentLossCheckpoint
	UnreviewedFork
	ForkInUse
)

// GoesAt returns the lowest pressure at which this rank is removed.
func (r Rank) GoesAt() Pressure {
	switch {
	case r == RoutineCheckpoint:
		return Short
	case r <= UnchangedFork:
		return VeryShort
	}
	return Critical
}

// IsAnnounced reports whether users are told when something of this rank is removed.
func (r Rank) IsAnnounced() bool { return r >= UnchangedFork }

// minHeld is the least space that a removal must free. Without it, a pool that grands have filled with their own data
// would lose everything else to no effect.
func (r Rank) minHeld() int64 {
	if r.GoesAt() == Critical {
		return 64 << 20
	}
	return 4 << 20
}

// Repo is a repo's record, and whether someone is working in it.
type Repo struct {
	catalog.Repo
	InUse bool
}

// Candidate is a grand's checkpoint or, if Checkpoint has no ID, a whole fork.
type Candidate struct {
	Rank       Rank
	GUID, Name string
	Checkpoint catalog.Checkpoint
	since      catalog.Stamp
}

// IsFork reports whether the whole repo would go.
func (c Candidate) IsFork() bool { return c.Checkpoint.ID == "" }

func (c Candidate) String() string {
	if c.IsFork() {
		return "the fork " + c.Name
	}
	return "checkpoint " + c.Checkpoint.ID + " of " + c.Name
}

// Order returns all that may be reclaimed, by rank and then oldest first. A grand is never
// among it, and one in the trash gives up only its routine checkpoints.
func Order(repos []Repo, now catalog.Stamp) (order []Candidate) {
	exists := map[string]bool{}
	for _, repo := range repos {
		exists[repo.GUID] = repo.Trashed.IsZero()
	}
	for _, repo := range repos {
		trashed := !repo.Trashed.IsZero()
		if !repo.Kind.IsGrand() {
			fork := Candidate{Rank: forkRank(repo, exists[repo.ParentGUID]), GUID: repo.GUID, Name: repo.Name, since: catalog.Stamp(repo.Created.UnixMilli())}
			if trashed {
				fork.since = repo.TrashedAt()
			}
			order = append(order, fork)
			continue
		}
		for i, c := range repo.Checkpoints {
			if rank := checkpointRank(c, repo.Checkpoints[i+1:], now); !trashed || c.Cause == catalog.Routine {
				order = append(order, Candidate{rank, repo.GUID, repo.Name, c, c.TakenAt()})
			}
		}
	}
	slices.SortStableFunc(order, func(a, b Candidate) int { return cmp.Or(cmp.Compare(a.Rank, b.Rank), cmp.Compare(a.since, b.since)) })
	return order
}

func checkpointRank(c catalog.Checkpoint, later []catalog.Checkpoint, now catalog.Stamp) Rank {
	isRoutine := func(c catalog.Checkpoint) bool { return c.Cause == catalog.Routine }
	switch {
	case isRoutine(c) && slices.ContainsFunc(later, isRoutine):
		return RoutineCheckpoint
	case isRoutine(c):
		return NewestRoutineCheckpoint
	case c.Cause != catalog.Loss && c.Cause != catalog.Replaced:
		return ManualCheckpoint
	case now.Sub(c.TakenAt()) <= day:
		return RecentLossCheckpoint
	}
	return UndoCheckpoint
}

func forkRank(repo Repo, hasParent bool) Rank {
	switch {
	case !repo.Trashed.IsZero():
		return TrashedFork
	case repo.InUse:
		return ForkInUse
	case repo.Work == catalog.WorkReviewed:
		return IdleFork
	case repo.HasWork():
		return UnreviewedFork
	case repo.Expires.IsZero() || !hasParent: // Someone asked to keep it, or it may be the only copy.
		return IdleFork
	}
	return UnchangedFork
}

// Next returns the first candidate that is worth removing. That is one that frees enough space by itself, or else the
// largest of a rank whose members together free twice that. held measures the space that some candidates hold and no
// grand's image does. It is slow, so it is called only as far as needed.
func Next(order []Candidate, held func(...Candidate) int64) (_ Candidate, found bool) {
	for len(order) > 0 {
		rank := order[0].Rank
		var small []Candidate
		var largest Candidate
		var most, sum int64
		for ; len(order) > 0 && order[0].Rank == rank; order = order[1:] {
			bytes := held(order[0])
			if bytes >= rank.minHeld() {
				return order[0], true
			}
			if bytes > most {
				largest, most = order[0], bytes
			}
			if sum += bytes; bytes > 0 {
				small = append(small, order[0])
			}
		}
		if sum >= 2*rank.minHeld() && held(small...) >= 2*rank.minHeld() {
			return largest, true
		}
	}
	return Candidate{}, false
}
