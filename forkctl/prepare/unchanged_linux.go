package prepare

import (
	"log/slog"
	"path/filepath"

	"bulkhead/forkctl/review"
)

// Unchanged says which inodes a checkpoint shares with the fork's starting point. A clone of it is mounted at dir.
// It goes by the index from the fork's scrub, which is older than both. It returns nil where that is not known.
func (p *Preparer) Unchanged(checkpoint, dir string) (review.Unchanged, error) {
	pool, baseline := p.image.Store.Pool, p.atScrub.Load()
	mark, err := pool.Inherit(p.history.ImageID(checkpoint), baseline.Mark)
	if err != nil {
		return nil, err
	}
	changes, err := pool.ChangesSince(filepath.Base(dir), dir, mark)
	if changes.Inodes == nil {
		slog.Info("a review looks at every file", "repo", p.record.Name)
		return nil, err
	}
	folders := baseline.Index.UnchangedFolders(changes.Inodes.Has)
	return func(inode uint32, isFolder bool) bool {
		if isFolder {
			return folders[inode]
		}
		return !changes.Inodes.Has(inode)
	}, nil
}
