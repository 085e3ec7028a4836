package approval

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"bulkhead/internal/api"
	"bulkhead/internal/audit"
	"bulkhead/policy"
)

var admin = Viewer{Caller: audit.Caller{UID: 5002}, Admin: true}

type call struct {
	audit.Event
	detail string
	asks   []policy.Ask
}

func ask(rule string) policy.Ask {
	return policy.Ask{Violation: policy.Violation{Rule: rule, Message: "why"}, Approver: policy.Admin}
}

func exec() call {
	event := audit.Event{Caller: audit.Caller{UID: 5001, Agent: true}, Repo: "shop", Operation: "ContainerExec", Target: "db"}
	return call{event, `{"Cmd":"psql"}`, []policy.Ask{ask("database")}}
}

func (c call) on(s *Store) policy.Decision {
	return s.Check(c.Event, []byte(c.detail), policy.Decision{Asks: c.asks, Violations: []policy.Violation{c.asks[0].Violation}})
}

func open(t *testing.T, dir string) *Store {
	t.Helper()
	s, err := Open(Config{Dir: dir, Record: func(audit.Event) error { return nil }})
	require.NoError(t, err)
	return s
}

func grant(t *testing.T, s *Store, v Viewer, id, span string) error {
	_, err := s.Grant(t.Context(), v, api.ApprovalGrantParams{ApprovalID: api.ApprovalID{ID: id}, For: span})
	return err
}

func TestWhatAGrantCovers(t *testing.T) {
	for name, c := range map[string]struct {
		change        func(*call)
		single, timed bool
	}{
		"the same call":     {func(*call) {}, true, true},
		"another command":   {func(c *call) { c.detail = `{"Cmd":"sh"}` }, false, true},
		"another operation": {func(c *call) { c.Operation = "ContainerStop" }, false, true},
		"another target":    {func(c *call) { c.Target = "cache" }, false, false},
		"another repo":      {func(c *call) { c.Repo = "blog" }, false, false},
		"another user":      {func(c *call) { c.Caller.UID++ }, false, false},
		"another tenant":    {func(c *call) { c.Caller.Tenant = "ci" }, false, false},
		"the user":          {func(c *call) { c.Caller.Agent = false }, false, false},
		"another rule":      {func(c *call) { c.asks[0].Rule = "night" }, false, false},
		"one more rule":     {func(c *call) { c.asks = append(c.asks, ask("night")) }, false, false},
		"a stricter rule":   {func(c *call) { c.asks[0].Approver = policy.OtherAdmin }, false, false},
	} {
		for span, want := range map[string]bool{"": c.single, "30m": c.timed} {
			dir := t.TempDir()
			id := exec().on(open(t, dir)).Request
			require.NoError(t, grant(t, open(t, dir), admin, id, span))
			s, later := open(t, dir), exec()
			c.change(&later)
			require.Equal(t, want, later.on(s).Allowed, "%s, --for %q", name, span)
			require.Equal(t, !want || span != "", exec().on(open(t, dir)).Allowed, "after %s, --for %q", name, span)
		}
	}
}

func TestARequestBelongsToOneRepoAndItsCreator(t *testing.T) {
	s, guid, gateway := open(t, t.TempDir()), "first", exec()
	s.config.Repo = func(string) (string, uint32) { return guid, admin.UID }
	gateway.Caller = audit.Caller{UID: nobody}
	require.NoError(t, grant(t, s, admin, gateway.on(s).Request, "1h"))
	require.True(t, gateway.on(s).Allowed)
	guid = "second"
	require.False(t, gateway.on(s).Allowed)
	gateway.asks[0].Approver = policy.OtherAdmin
	require.ErrorContains(t, grant(t, s, admin, gateway.on(s).Request, ""), "other than")
}

func TestASingleGrantPassesOneOfManyAtOnce(t *testing.T) {
	s := open(t, t.TempDir())
	require.NoError(t, grant(t, s, admin, exec().on(s).Request, ""))
	var passed atomic.Int32
	var all sync.WaitGroup
	for range 20 {
		all.Go(func() {
			if exec().on(s).Allowed {
				passed.Add(1)
			}
		})
	}
	all.Wait()
	require.EqualValues(t, 1, passed.Load())
	require.Len(t, s.requests, 2)
}

func TestWhoMayGrant(t *testing.T) {
	viewer := func(uid uint32, admin, agent bool) Viewer {
		return Viewer{Caller: audit.Caller{UID: uid, Agent: agent}, Admin: admin}
	}
	for v, want := range map[*Viewer][3]bool{
		new(viewer(5001, false, false)): {true, false, false},
		new(viewer(5001, true, false)):  {true, true, false},
		new(viewer(5002, true, false)):  {true, true, true},
		new(viewer(5002, false, false)): {},
		new(viewer(5001, true, true)):   {},
	} {
		for i, approver := range []policy.Approver{policy.Asker, policy.Admin, policy.OtherAdmin} {
			s, c := open(t, t.TempDir()), exec()
			c.asks[0].Approver = approver
			require.Equal(t, want[i], grant(t, s, *v, c.on(s).Request, "") == nil, "%+v as %s", v, approver)
			require.Equal(t, want[i], c.on(s).Allowed)
		}
	}
}

func TestTimeEndsEverything(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		s := open(t, dir)
		require.NoError(t, grant(t, s, admin, exec().on(s).Request, "30m"))
		time.Sleep(29 * time.Minute)
		live := exec().on(s).Approvals[0].Live
		require.NoError(t, live.Err())
		time.Sleep(2 * time.Minute)
		require.Error(t, live.Err())

		refused := exec().on(s).Request
		_, err := s.Refuse(t.Context(), admin, api.ApprovalID{ID: refused})
		require.NoError(t, err)
		require.Equal(t, refused, exec().on(s).Request)
		time.Sleep(refusalLife)
		unanswered := exec().on(s).Request
		require.NotEqual(t, refused, unanswered)

		time.Sleep(time.Second)
		_, err = s.Wait(t.Context(), admin, api.ApprovalWaitParams{ApprovalID: api.ApprovalID{ID: unanswered}})
		require.ErrorContains(t, err, "is expired")
		require.ErrorContains(t, grant(t, s, admin, unanswered, ""), "is expired")
		time.Sleep(keptFor + time.Second)
		require.Empty(t, open(t, dir).requests)
	})
}

func TestRequestsAreBounded(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		s, made := open(t, dir), 0
		burst := func() (last string) {
			for range maxPerMinute + 1 {
				c := exec()
				made++
				c.detail = strconv.Itoa(made)
				last = c.on(s).Remedies[0]
			}
			return last
		}
		require.Contains(t, burst(), "10 requests within a minute")
		time.Sleep(time.Minute)
		require.Contains(t, burst(), "20 requests that wait")
		require.Len(t, s.requests, maxPendingEach)

		other := exec()
		other.Caller.UID++
		require.NotEmpty(t, other.on(s).Request)
		other.detail = strconv.Quote(strings.Repeat("x", maxSize))
		require.Contains(t, other.on(s).Remedies[0], "too much to review")
	})
}

func TestAFaultGrantsNothing(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	id := exec().on(s).Request
	record := s.config.Record
	s.config.Record = func(audit.Event) error { return errors.New("full") }
	require.ErrorContains(t, grant(t, s, admin, id, ""), "cannot be recorded")
	require.False(t, exec().on(s).Allowed)

	s.config.Record = record
	require.NoError(t, grant(t, s, admin, id, ""))
	require.NoError(t, os.Rename(dir, dir+".away"))
	require.False(t, exec().on(s).Allowed, "its use could not be stored")
	require.NoError(t, os.Rename(dir+".away", dir))
	require.NoError(t, os.Truncate(s.path(id), 100))
	require.False(t, exec().on(open(t, dir)).Allowed)
	require.True(t, exec().on(s).Allowed)
}
