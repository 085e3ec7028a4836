// Package volume keeps repos' disk images in a pool that can clone them without copying.
//
// An image is a sparse file that holds ext4, inside LUKS2 unless it was made without a key:
//
//	POOL/bulkhead-pool.json    the layout's version
//	POOL/images/ID/image       alone in its folder, which on btrfs is a subvolume
//
// All state is in the kernel and on disk, so a new process carries on where a killed one stopped, and
// every call that releases something may be repeated. Loop devices and mappings go away by themselves
// with their last user. Calls about different images may run at once; the caller orders those about one.
//
// The package needs Linux, root, and the programs mkfs.ext4, e2fsck, mkfs.btrfs and cryptsetup.
package volume

import "bulkhead/internal/fault"

var (
	// ErrPoolFull means that the pool is short of space and cannot grow.
	ErrPoolFull = fault.New(fault.PoolFull, "the pool is full").
			Try("Delete forks that you no longer need, or give the pool more space", "bulkhead", "repo", "list")
	// ErrNoQuotas means that a pool can neither bound its forks nor hold all that they could write.
	ErrNoQuotas = fault.New(fault.PoolFull, "the pool has no quotas").
			Try("Unmount forks with `bulkhead repo down --unmount`, or delete them", "bulkhead", "repo", "list").
			Try("Or use a btrfs pool with simple quotas (Linux 6.7), or accept the risk with forks.overcommit in config.toml")
	// ErrCannotClone means that a folder's filesystem could only fork an image by copying it.
	ErrCannotClone = fault.New(fault.Unsupported, "the filesystem cannot clone files").
			Try("Set pool.dir in config.toml to a folder on btrfs or XFS, or leave it out for the embedded pool")
	// ErrNoDMCrypt means that the kernel cannot open encrypted images.
	ErrNoDMCrypt = fault.New(fault.Unsupported, "the repo cannot be encrypted: the kernel has no dm-crypt").
			Try("Load the kernel's module", "modprobe", "dm-crypt").
			Try("Or add --no-encrypt to make an unencrypted repo")
	// ErrWrongKey means that a key is missing, or is not the image's.
	ErrWrongKey = fault.New(fault.Failed, "wrong key").Try("Put back the repo's file in the state folder's keys/ from a backup; the image is unchanged")
	// ErrBusy means that a mount or a device outlasted the wait for it.
	ErrBusy = fault.New(fault.Busy, "still in use").Try("See what it is doing, then try again", "bulkhead", "repo", "status", "--name", fault.Repo)
	// ErrNeedsCheck means that a mounted image has had errors. Its next mount checks it.
	ErrNeedsCheck = fault.New(fault.Failed, "its filesystem has had errors, and cannot grow until it has been checked").
			Try("Stop and unmount it; it is checked when it next starts", "bulkhead", "repo", "down", "--name", fault.Repo, "--unmount")
	// ErrBadSize means that a size is outside the limits.
	ErrBadSize = fault.New(fault.Usage, "size out of range").Try("Give another --size")
)

// Limits on sizes, in bytes.
const (
	MinImageSize = 64 << 20
	MaxImageSize = 15 << 40
	MinPoolSize  = 512 << 20
)

// Kind is a pool's filesystem.
type Kind string

// The filesystems that can hold a pool.
const (
	Btrfs Kind = "btrfs"
	XFS   Kind = "xfs"
)

// PoolConfig says where a pool is.
type PoolConfig struct {
	Dir           string // the mount point, or the existing btrfs or XFS folder
	BackingFile   string // the embedded pool's file; "" means that Dir is an existing folder
	MaxSize       int64  // of the embedded pool; 0 is what the disk allows
	Headroom      int64  // the least free space that the embedded pool tries to keep; 0 is 2 GiB
	MaxExpendable int64  // what forks may hold together, where there are quotas; 0 is half of what lies beyond the reserve
}

// Usage is a pool's space, in bytes.
type Usage struct {
	Total int64 `json:"total"`
	Free  int64 `json:"free"`
	Kind  Kind  `json:"kind"`
}
