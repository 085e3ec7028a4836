package forkctl

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/docker/go-units"

	"bulkhead/forkctl/retention"
	"bulkhead/internal/durable"
)

// shortageFile, under Config.RunDir, describes a Shortage for as long as it lasts.
const shortageFile = "shortage"

const lowOnSpace = "the pool is low on space"

// Shortage describes a pool that is low on space and cannot grow.
type Shortage struct {
	// Room is what grands can still write.
	Room int64
	// Next is what would be removed next. It is nil if nothing holds enough.
	Next *retention.Candidate
}

// Text names what goes next only if the reader may know of that repo.
func (s *Shortage) Text(sees func(repo string) bool) string {
	text := lowOnSpace + ", with " + units.BytesSize(float64(s.Room)) + " left for grands; "
	switch {
	case s.Next == nil:
		return text + "no checkpoint or fork holds enough to help"
	case sees(s.Next.Name):
		return text + s.Next.String() + " will be removed next"
	}
	return text + "checkpoints and forks will be removed as needed"
}

// Shortage returns nil while the pool has ample room.
func (m *Manager) Shortage() *Shortage { return m.shortage.Load() }

func (m *Manager) setShortage(shortage *Shortage) {
	path := filepath.Join(m.config.RunDir, shortageFile)
	var err error
	if m.shortage.Store(shortage); shortage == nil {
		err = os.RemoveAll(path)
	} else {
		err = durable.WriteFileUnsynced(path, []byte(shortage.Text(func(string) bool { return true })), 0o600)
	}
	if err != nil {
		slog.Warn("report a shortage of space", "error", err)
	}
}

// CheckRoom returns the shortage that a daemon has reported, without calling it.
func CheckRoom(runDir string) error {
	text, err := os.ReadFile(filepath.Join(runDir, shortageFile))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case len(text) == 0: // It names repos, so only root can read it.
		return errors.New(lowOnSpace)
	}
	return errors.New(string(text))
}

// Shortage is that of the repo's pool.
func (r *Repo) Shortage() *Shortage { return r.m.Shortage() }
