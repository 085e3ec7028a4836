package audit

import "golang.org/x/sys/unix"

// diskNearlyFull asks no more than a tenth of a small disk to stay free.
func diskNearlyFull(path string, reserve uint64) bool {
	var disk unix.Statfs_t
	if unix.Statfs(path, &disk) != nil {
		return true
	}
	return disk.Bavail < min(reserve/uint64(disk.Bsize), disk.Blocks/10)
}
