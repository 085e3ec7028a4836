package volume

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// The pool uses btrfs's simple quotas (Linux 6.7), which charge each extent to
// the subvolume that wrote it for as long as any snapshot holds it. Unlike full
// quotas they cost nothing per snapshot, and are never out of date.
//
// An image's subvolume belongs to its owner's group, and the groups of forks
// belong to one more, whose limit the kernel enforces.
const (
	btrfsInodeLookup  = 0xd0009412
	btrfsQuotaControl = 0xc0109428
	btrfsGroupAssign  = 0x40189429
	btrfsGroupCreate  = 0x4010942a
	btrfsGroupLimit   = 0x8030942b

	enableSimpleQuotas = 4
	limitExclusive     = 1 << 1
	subvolumeRootInode = 256

	// groupMark tells our groups from others on a filesystem that we share.
	groupMark  = 0xb1 << 40
	levelShift = 48
)

type qgroup uint64

// quotas is a pool's btrfs quota groups.
type quotas struct {
	poolID string
	dir    string // any folder on the filesystem, for ioctls
	sysfs  string // where the groups' counters are; "" without quotas
}

func (q quotas) group(level uint64, name string) qgroup {
	sum := sha256.Sum256([]byte(q.poolID + name))
	return qgroup(level<<levelShift | groupMark | binary.BigEndian.Uint64(sum[:])>>24)
}

func (q quotas) forks() qgroup { return q.group(2, "") }

func (g qgroup) String() string { return fmt.Sprintf("%d_%d", g>>levelShift, g&(1<<levelShift-1)) }

// openQuotas switches quotas on in a pool of our own. On someone else's
// filesystem that is for them to do: older kernels cannot mount it afterwards.
func (p *Pool) openQuotas() error {
	p.quotas = quotas{poolID: p.id, dir: p.imagesDir()}
	if p.kind != Btrfs {
		return nil
	}
	sysfs, err := btrfsSysfs(p.imagesDir())
	if err != nil {
		return err
	}
	if _, err := os.Stat("/sys/fs/btrfs/features/simple_quota"); err == nil && p.embedded() {
		if err := p.quotas.call(btrfsQuotaControl, enableSimpleQuotas); err != nil {
			return fmt.Errorf("switch on quotas: %w", err)
		}
	}
	if mode, _ := os.ReadFile(filepath.Join(sysfs, "qgroups/mode")); strings.TrimSpace(string(mode)) == "squota" {
		p.quotas.sysfs = filepath.Join(sysfs, "qgroups")
		return p.quotas.ensureGroup(p.quotas.forks())
	}
	return nil
}

// HasQuotas reports whether the kernel can bound what images add to the pool.
func (p *Pool) HasQuotas() bool { return p.quotas.sysfs != "" }

// Account charges what is written to an image to owner. The kernel stops forks' writes
// before they reach the reserve, even while the daemon is down.
func (p *Pool) Account(id, owner string, isFork bool) error {
	p.growing.Lock()
	defer p.growing.Unlock()
	group := p.quotas.group(1, owner)
	own, err := p.subvolumeGroup(id)
	err = cmp.Or(err, p.quotas.ensureGroup(group))
	if err == nil {
		err = p.quotas.ensureMember(own, group)
	}
	if err == nil && isFork {
		err = cmp.Or(p.quotas.ensureMember(group, p.quotas.forks()), p.limitForks())
	}
	if err != nil {
		return fmt.Errorf("put image %s under its quota: %w", id, err)
	}
	return nil
}

func (p *Pool) subvolumeGroup(id string) (qgroup, error) {
	lookup := struct {
		tree, inode uint64
		_           [4080]byte
	}{inode: subvolumeRootInode}
	err := withFile(p.folder(id), func(fd int) error { return ioctl(fd, btrfsInodeLookup, &lookup) })
	return qgroup(lookup.tree), err
}

func (q quotas) ensureGroup(group qgroup) error {
	return ignoreExists(q.call(btrfsGroupCreate, 1, uint64(group)))
}

func (q quotas) ensureMember(member, group qgroup) error {
	return ignoreExists(q.call(btrfsGroupAssign, 1, uint64(member), uint64(group)))
}

func ignoreExists(err error) error {
	if errors.Is(err, unix.EEXIST) {
		return nil
	}
	return err
}

// call makes an ioctl whose argument is an array of 64-bit words.
func (q quotas) call(request uintptr, words ...uint64) error {
	var args [6]uint64
	copy(args[:], words)
	return withFile(q.dir, func(fd int) error { return ioctl(fd, request, &args) })
}

func (q quotas) read(group qgroup, counter string) (int64, error) {
	return readNumber(filepath.Join(q.sysfs, group.String(), counter))
}

// forkUsage returns what all forks hold together, and their limit.
func (q quotas) forkUsage() (used, limit int64, _ error) {
	used, err := q.read(q.forks(), "exclusive")
	limit, limitErr := q.read(q.forks(), "max_exclusive")
	return used, limit, cmp.Or(err, limitErr)
}

func (q quotas) usedByForks() int64 {
	if q.sysfs == "" {
		return 0
	}
	used, _, _ := q.forkUsage() // limitForks reports a failure.
	return used
}

func (q quotas) forksAreFull() bool {
	if q.sysfs == "" {
		return false
	}
	used, limit, err := q.forkUsage()
	return err == nil && limit > 0 && limit-used < quotaStep
}

// Occupied returns what an owner has written that the pool still holds. Without
// quotas it returns all that the image of that name holds, shared or not.
func (p *Pool) Occupied(owner string) int64 {
	if p.HasQuotas() {
		held, _ := p.quotas.read(p.quotas.group(1, owner), "exclusive") // It has no group before its first mount.
		return held
	}
	return p.allocated(owner)
}

func (p *Pool) allocated(id string) int64 {
	var image unix.Stat_t
	_ = unix.Stat(p.ImagePath(id), &image) // Missing while it is made.
	return image.Blocks * 512
}

// SweepGroups removes the quota groups of owners whose last extent is gone,
// which can be long after they are. owners are those that still exist.
func (p *Pool) SweepGroups(owners []string) {
	if !p.HasQuotas() {
		return
	}
	p.growing.Lock()
	defer p.growing.Unlock()
	entries, _ := os.ReadDir(p.quotas.sysfs) // Gone once the pool is closed.
	wanted := map[qgroup]bool{}
	for _, owner := range owners {
		wanted[p.quotas.group(1, owner)] = true
	}
	// Older kernels remove the empty group of a subvolume that exists, and cannot make it again.
	images, err := p.List()
	if err != nil {
		return
	}
	for _, id := range images {
		own, err := p.subvolumeGroup(id)
		if err != nil {
			return // The next sweep tries again.
		}
		wanted[own] = true
	}
	for _, entry := range entries {
		var level, number uint64
		if _, err := fmt.Sscanf(entry.Name(), "%d_%d", &level, &number); err != nil {
			continue
		}
		group := qgroup(level<<levelShift | number)
		ours := level == 1 && number>>40 == groupMark>>40 || level == 0 && p.embedded() && number >= subvolumeRootInode
		if !ours || wanted[group] {
			continue
		}
		if held, err := p.quotas.read(group, "exclusive"); err == nil && held == 0 {
			_ = p.quotas.call(btrfsGroupCreate, 0, uint64(group)) // Refused while it has members.
		}
	}
}
