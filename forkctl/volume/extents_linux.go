package volume

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// Extents are the sorted, disjoint ranges of the pool's disk that some images occupy. Images
// that share data have the same ranges. Quotas cannot tell this: they charge whoever wrote first.
type Extents []extent

type extent struct{ start, end int64 }

// From linux/fiemap.h.
const (
	fiemapRequest = 0xc020660b
	fiemapLast    = 0x1
	fiemapUnknown = 0x2 // The data has no place on disk yet.
)

type fiemap struct {
	start, length          uint64
	_, mapped, capacity, _ uint32
	extents                [1024]struct {
		logical, physical, length uint64
		_                         [2]uint64
		flags                     uint32
		_                         [3]uint32
	}
}

// Extents returns what the images occupy together. Its time grows with their fragmentation.
func (p *Pool) Extents(ids ...string) (Extents, error) {
	var all []extent
	for _, id := range ids {
		err := withFile(p.ImagePath(id), func(fd int) error {
			for request := new(fiemap); ; {
				request.length, request.capacity = math.MaxInt64-request.start, uint32(len(request.extents))
				if err := ioctl(fd, fiemapRequest, request); err != nil || request.mapped == 0 {
					return err
				}
				for _, e := range request.extents[:request.mapped] {
					if e.flags&fiemapUnknown == 0 {
						all = append(all, extent{int64(e.physical), int64(e.physical + e.length)})
					}
					if request.start = e.logical + e.length; e.flags&fiemapLast != 0 {
						return nil
					}
				}
			}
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
