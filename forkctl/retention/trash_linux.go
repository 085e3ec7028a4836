package retention

import "slices"

// wantedByForks is how much of their common quota forks should have left, or a quarter of a small one.
const wantedByForks = 1 << 30

// TrashedForkToPurge picks the fork in the trash that must make way for those at work, by what each holds. It is the
// largest, and none unless the trash holds enough to help, so that one fork that fills the quota costs others nothing.
func TrashedForkToPurge(trash []int64, heldByAll, quota int64) (index int, found bool) {
	wanted := min(wantedByForks, quota/4)
	var inTrash int64
	for _, held := range trash {
		inTrash += held
	}
	if wanted <= 0 || quota-heldByAll >= wanted || inTrash < wanted {
		return 0, false
	}
	return slices.Index(trash, slices.Max(trash)), true
}
