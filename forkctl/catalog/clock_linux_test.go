package catalog

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// timeLeft opens the catalog, and returns how long its one repo has.
func (s site) timeLeft(thenPass time.Duration) time.Duration {
	c, err := Open(s.file)
	require.NoError(s, err)
	defer c.Close()
	repos, err := c.Load(s.copies, s.pool)
	require.NoError(s, err)
	deadline, _ := repos[0].Deadline()
	left := deadline.Sub(c.Now())
	c.bootStamp = c.bootStamp.Add(thenPass)
	c.SaveClock()
	return left.Round(time.Hour)
}

// To the next daemon, a step of the wall clock looks like records with other times.
func TestOnlyRunningTimeEmptiesTheTrash(t *testing.T) {
	for name, step := range map[string]time.Duration{"none": 0, "a year ahead": 365 * day, "a year back": -365 * day} {
		s, then := newSite(t), time.Now().Add(-step)
		s.open(Repo{GUID: "guid", Name: "old", Kind: Grand, NetworkID: 1, LineageID: 1, Created: then, Trashed: then, TrashedStamp: Stamp(time.Now().UnixMilli())})
		require.Equal(t, 7*day, s.timeLeft(2*day), name)
		require.Equal(t, 5*day, s.timeLeft(6*day), name)
		require.Equal(t, -day, s.timeLeft(0), name)
		require.NoError(t, os.Remove(filepath.Join(filepath.Dir(s.file), "clock.json")))
		require.Equal(t, 7*day, s.timeLeft(0), "%s, and the clock's file is lost", name)
	}
}

func TestRecordWithoutStampsSurvivesAJump(t *testing.T) {
	s, then := newSite(t), time.Now().Add(-365*day)
	s.open(Repo{GUID: "guid", Name: "old", Kind: Grand, NetworkID: 1, LineageID: 1, Created: then.Add(-day), Trashed: then})
	require.NoError(t, os.Remove(filepath.Join(filepath.Dir(s.file), "clock.json")))
	require.Equal(t, 7*day, s.timeLeft(day))
	require.Equal(t, 6*day, s.timeLeft(0))
}
