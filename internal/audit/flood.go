package audit

import (
	"errors"
	"log/slog"
	"maps"
	"time"

	"golang.org/x/time/rate"
)

// limits bound the log. A record takes about 450 bytes.
type limits struct {
	segment, total int64
	// reserve is the free space that floods leave on the disk.
	reserve uint64
	keep    time.Duration
	// share is how many bytes one source may write at once. It comes back over refill.
	share  int
	refill time.Duration
}

var standardLimits = limits{
	segment: 16 << 20, total: 4 << 30, reserve: 256 << 20, keep: 90 * 24 * time.Hour,
	share: 64 << 20, refill: 4 * 24 * time.Hour,
}

// The reasons that a change is not recorded although the disk would take it.
var (
	ErrFlood = errors.New("this caller has used up its share of the audit log, which refills gradually; slow down, or work in a new fork")
	ErrFull  = errors.New("the audit log or its disk is nearly full, and the rest is kept for production; have root move old audit files away")
)

// source is the quota that a record is charged to. A fork's Docker calls, a user's commands and refusals have separate
// quotas, so that a user who exhausts one can still use another to stop the flood.
type source struct {
	repo, tenant            string
	uid                     uint32
	agent, control, refused bool
	// group marks the share that many sources have together.
	group, user bool
}

func sourceOf(event Event) source {
	s := source{
		repo: event.Repo, tenant: event.Caller.Tenant, uid: event.Caller.UID,
		agent: event.Caller.Agent, control: event.Caller.Via == ViaControl, refused: event.Verdict == Denied,
	}
	if s.control {
		s.repo = "" // A caller can make up any number of names.
	}
	return s
}

type shares struct {
	left map[source]*rate.Limiter
	// uncounted are the refusals that the next Flood records stand for.
	uncounted map[source]*Event
}

// charge takes size from the shares of the event's source.
func (l *Log) charge(event Event, size int, now time.Time) error {
	s := sourceOf(event)
	byPerson := !s.refused && !s.agent
	if byPerson && (event.Production || s.control && s.uid == 0 || event.Caller.Via == ViaSchedule) {
		return nil
	}
	if l.space.full && (!byPerson || !s.control) {
		if l.tidy(now); l.space.full {
			return ErrFull
		}
	}
	// New forks, or new uids, do not multiply a flood without end.
	share, group, groupShare := l.limits.share, source{uid: s.uid, tenant: s.tenant, agent: s.agent, control: s.control, group: true}, 4*l.limits.share
	switch {
	case s.refused:
		share, group, groupShare = share/16, source{refused: true, group: true}, share
	case s.repo == "" && !s.control: // A tenant of a shared daemon has no new fork to go on in.
		share, groupShare = 8*share, 8*share
	}
	// One user's refusals, in however many forks, leave room for everyone else's.
	ofUser := source{uid: s.uid, tenant: s.tenant, agent: s.agent, control: s.control, refused: true, group: true, user: true}
	if !l.shareOf(s, share).AllowN(now, size) || s.refused && !l.shareOf(ofUser, l.limits.share/4).AllowN(now, size) || !l.shareOf(group, groupShare).AllowN(now, size) {
		return ErrFlood
	}
	return nil
}

func (l *Log) shareOf(s source, size int) *rate.Limiter {
	if l.shares.left == nil {
		l.shares.left = map[source]*rate.Limiter{}
	}
	if l.shares.left[s] == nil {
		l.shares.left[s] = rate.NewLimiter(rate.Limit(float64(size)/l.limits.refill.Seconds()), size)
	}
	return l.shares.left[s]
}

func (s *shares) forgetIdle(now time.Time) {
	maps.DeleteFunc(s.left, func(_ source, left *rate.Limiter) bool { return left.TokensAt(now) >= float64(left.Burst()) })
}

// countRefusal adds a refusal to its source's next Flood record.
func (l *Log) countRefusal(event Event) {
	const every, maxSources = time.Minute, 16
	if l.shares.uncounted == nil {
		l.shares.uncounted = map[source]*Event{}
		time.AfterFunc(every, func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			if err := l.noteFloods(); err != nil {
				slog.Error("record a flood of refusals", "error", err)
			}
		})
	}
	s := sourceOf(event)
	if l.shares.uncounted[s] == nil && len(l.shares.uncounted) >= maxSources {
		s, event.Caller = source{group: true}, Caller{Via: "several"}
	}
	if l.shares.uncounted[s] == nil {
		l.shares.uncounted[s] = &Event{Caller: event.Caller, Repo: s.repo, Operation: Flood, Verdict: Denied}
	}
	l.shares.uncounted[s].Count++
}

func (l *Log) noteFloods() (err error) {
	for _, flood := range l.shares.uncounted {
		err = errors.Join(err, l.note(*flood))
	}
	l.shares.uncounted = nil
	return err
}
