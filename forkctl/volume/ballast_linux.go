package volume

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// The ballast is a file that holds space back, because on a copy-on-write
// filesystem even deleting needs some.
const ballastSize = 64 << 20

func (p *Pool) ballast() string { return filepath.Join(p.config.Dir, "ballast") }

// KeepBallast makes the ballast, if it is missing and the pool has room.
func (p *Pool) KeepBallast() error {
	p.growing.Lock()
	defer p.growing.Unlock()
	if info, err := os.Stat(p.ballast()); err == nil && info.Size() == ballastSize {
		return nil
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if usage, err := p.Usage(); err != nil || usage.Free < minFree+2*ballastSize {
		return err
	}
	if err := os.WriteFile(p.ballast(), nil, 0o600); err != nil {
		return err
	}
	return allocate(p.ballast(), 0, ballastSize)
}

// DropBallastIfFull gives a full pool the room that it needs to be cleaned up.
// If it cannot, the clean-up is still worth trying, and reports its own errors.
func (p *Pool) DropBallastIfFull() {
	p.growing.Lock()
	defer p.growing.Unlock()
	if usage, err := p.Usage(); err != nil || usage.Free >= minFree {
		return
	}
	if os.Remove(p.ballast()) == nil && p.kind == Btrfs {
		_ = btrfsCommit(p.imagesDir())
	}
}
