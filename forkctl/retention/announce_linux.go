package retention

import (
	"slices"

	"bulkhead/forkctl/catalog"
)

const (
	announcePeriod = 7 * day
	// maxAnnounced is for each of forks, checkpoints from before a loss of data, and other checkpoints.
	maxAnnounced = 5
)

// Announce adds to a repo's list of early removals. An entry pushes out only entries of its own kind, so LastGood
// always learns of the latest loss whose checkpoint is gone.
func Announce(list []catalog.Reclaimed, gone catalog.Reclaimed) []catalog.Reclaimed {
	sameKind := func(other catalog.Reclaimed) bool {
		return (other.Fork == "") == (gone.Fork == "") && precedesDataLoss(other.Checkpoint) == precedesDataLoss(gone.Checkpoint)
	}
	list = append(Announced(list, gone.At), gone)
	count := 0
	for i, other := range slices.Backward(list) {
		if sameKind(other) {
			if count++; count > maxAnnounced {
				return slices.Delete(list, i, i+1)
			}
		}
	}
	return list
}

// Announced returns those of a list that users are still told about.
func Announced(list []catalog.Reclaimed, now catalog.Stamp) []catalog.Reclaimed {
	return slices.DeleteFunc(slices.Clone(list), func(gone catalog.Reclaimed) bool { return now.Sub(gone.At) > announcePeriod })
}
