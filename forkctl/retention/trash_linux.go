package retention

import "slices"

// wantedOf returns how much of their common quota forks should have left.
func wantedOf(quota int64) int64 { return min(1<<30, quota/4) }

// ForksAreShort reports whether forks that hold that much together are near their quota. A quota of 0 is none.
func ForksAreShort(held, quota int64) bool { return quota > 0 && quota-held < wantedOf(quota) }

// TrashedForkToPurge picks, by what each holds, the fork in the trash that makes way when ForksAreShort. It is the
// largest, and none unless the trash holds enough to help, so that a fork that fills the quota costs others little.
func TrashedForkToPurge(trash []int64, quota int64) (index int, found bool) {
	var inTrash int64
	for _, held := range trash {
		inTrash += held
	}
	if inTrash <= wantedOf(quota) {
		return 0, false
	}
	return slices.Index(trash, slices.Max(trash)), true
}
