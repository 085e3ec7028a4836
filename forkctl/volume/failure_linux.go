package volume

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"
)

// An image's filesystem does not know that the pool beneath it can run out. If a write of its journal
// fails it turns read-only, stays so until it is mounted again, and may be marked as having had errors.

// HasFailed reports whether an image is mounted at a folder, and has turned read-only.
func (p *Pool) HasFailed(id, at string) bool {
	if mounted, _ := p.IsMounted(id, at); !mounted {
		return false
	}
	// Only a change finds out: not every kernel shows the failure in the mount's flags.
	err := unix.Utimes(at, nil)
	return errors.Is(err, unix.EROFS) || errors.Is(err, unix.EIO)
}

// HasRecovered reports, once, that the pool was full and has room again.
func (p *Pool) HasRecovered() bool {
	p.growing.Lock()
	defer p.growing.Unlock()
	if !p.wasFull || p.isFull() {
		return false
	}
	p.wasFull = false
	return true
}

func (p *Pool) isFull() bool {
	usage, err := p.Usage()
	return err == nil && usage.Free < minFree
}

// explainNoSpace wraps a write error in ErrPoolFull if lack of space caused it.
func (p *Pool) explainNoSpace(err error) error {
	_, programFailed := errors.AsType[*exec.ExitError](err)
	switch {
	case errors.Is(err, unix.ENOSPC):
		return fmt.Errorf("%w: %w", ErrPoolFull, err)
	case !programFailed && !errors.Is(err, unix.EIO) && !errors.Is(err, unix.EROFS) && !errors.Is(err, unix.EDQUOT):
		return err
	}
	return p.BlameIfFull(err)
}

// BlameIfFull wraps an error in ErrPoolFull if the pool, or the forks' share of it, has no room left.
func (p *Pool) BlameIfFull(err error) error {
	switch {
	case errors.Is(err, ErrPoolFull):
		return err
	case p.isFull():
		return fmt.Errorf("%w: %w", ErrPoolFull, err)
	case p.quotas.forksAreFull():
		return fmt.Errorf("%w for forks: %w", ErrPoolFull, err)
	}
	return err
}

// flush writes out what is mounted at a folder.
func (p *Pool) flush(at string) error {
	err := withFile(at, unix.Syncfs)
	if errors.Is(err, unix.ENOSPC) && !p.isFull() { // syncfs reports an earlier failure once, however old.
		err = withFile(at, unix.Syncfs)
	}
	if err != nil {
		return fmt.Errorf("flush %s: %w", at, err)
	}
	return nil
}

// hadErrors reports whether the ext4 on a device is marked for a check. Until then it cannot grow.
func hadErrors(device string) (bool, error) {
	const stateOffset, errorBit = 1024 + 0x3a, 2 // s_state and EXT4_ERROR_FS
	f, err := os.Open(device)
	if err != nil {
		return false, err
	}
	defer f.Close()
	var state [1]byte
	_, err = f.ReadAt(state[:], stateOffset)
	return state[0]&errorBit != 0, err
}

// checkIfMarked does for a filesystem that has had errors what a host does at boot.
func checkIfMarked(ctx context.Context, device string) error {
	if marked, err := hadErrors(device); !marked {
		return err
	}
	const repaired = 1
	err := run(ctx, nil, "e2fsck", "-p", device)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == repaired {
		return nil
	}
	return err
}
