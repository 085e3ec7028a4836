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

import "errors"

var (
	// ErrPoolFull means that the pool is short of space and cannot grow.
	ErrPoolFull = errors.New("the pool is full")
	// ErrNoQuotas means that a pool can neither bound its forks nor hold all that they could write.
	ErrNoQuotas = errors.New("the pool has no quotas")
	// ErrCannotClone means that a folder's filesystem could only fork an image by copying it.
	ErrCannotClone = errors.New("the filesystem cannot clone files")
	// ErrNoDMCrypt means that the kernel cannot open encrypted images.
	ErrNoDMCrypt = errors.New("the kernel has no dm-crypt")
	// ErrWrongKey means that a key is missing, or is not the image's.
	ErrWrongKey = errors.New("wrong key")
	// ErrBusy means that a mount or a device outlasted the wait for it.
	ErrBusy = errors.New("still in use")
	// ErrNeedsCheck means that a mounted image has had errors. Its next mount checks it.
	ErrNeedsCheck = errors.New("its filesystem has had errors, and cannot grow until it has been checked")
	// ErrBadSize means that a size is outside the limits.
	ErrBadSize = errors.New("size out of range")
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
