package volume

import (
	"cmp"
	"fmt"
	"slices"
)

// Extents are the sorted, disjoint ranges of the pool's disk that some images occupy. Images
// that share data have the same ranges. Quotas cannot tell this: they charge whoever wrote first.
type Extents []extent

type extent struct{ start, end int64 }

// Extents returns what the images occupy together. Its time grows with their fragmentation.
func (p *Pool) Extents(ids ...string) (Extents, error) {
	var all []extent
	for _, id := range ids {
		err := withFile(p.ImagePath(id), func(image int) error {
			return p.folders.extents(image, func(start, length uint64) { all = append(all, extent{int64(start), int64(start + length)}) })
		})
		if err != nil {
			return nil, fmt.Errorf("map image %s: %w", id, err)
		}
		all = merge(all)
	}
	return all, nil
}

func merge(all []extent) Extents {
	slices.SortFunc(all, func(a, b extent) int { return cmp.Compare(a.start, b.start) })
	merged := all[:0]
	for _, e := range all {
		if last := len(merged) - 1; last >= 0 && e.start <= merged[last].end {
			merged[last].end = max(merged[last].end, e.end)
		} else {
			merged = append(merged, e)
		}
	}
	return merged
}

// Beyond returns how many of the bytes are not in others.
func (e Extents) Beyond(others Extents) (bytes int64) {
	for _, own := range e {
		bytes += own.end - own.start
		for len(others) > 0 && others[0].end <= own.start {
			others = others[1:]
		}
		for _, other := range others {
			if other.start >= own.end {
				break
			}
			bytes -= min(own.end, other.end) - max(own.start, other.start)
		}
	}
	return bytes
}
