package githistory

import (
	"bytes"
	"slices"
	"strings"
)

const (
	maxNameBytes  = 4 << 20
	maxPathLength = 32
)

// names remembers the first tree that names each object. Past its bounds, objects go without a name.
type names struct {
	placeOf map[shortID]place
	// interned has each name once, since most recur in many trees.
	interned map[string]int32
	texts    []string
	trees    []shortID
	bytes    int
}

// A place is an index in trees, and one in texts.
type place struct{ tree, name int32 }

// addTree reads entries of the form "MODE NAME\0ID".
func (n *names) addTree(tree shortID, content []byte, idLength int) {
	if n.placeOf == nil {
		n.placeOf, n.interned = map[shortID]place{}, map[string]int32{}
	}
	n.trees = append(n.trees, tree)
	for len(n.placeOf) < maxObjects && n.bytes < maxNameBytes {
		header, rest, _ := bytes.Cut(content, []byte{0})
		if len(rest) < idLength {
			return
		}
		if _, known := n.placeOf[shorten(rest)]; !known {
			_, name, _ := bytes.Cut(header, []byte(" "))
			n.placeOf[shorten(rest)] = place{int32(len(n.trees) - 1), n.intern(name[:min(len(name), 255)])}
		}
		content = rest[idLength:]
	}
}

func (n *names) intern(name []byte) int32 {
	index, known := n.interned[string(name)]
	if !known {
		const overhead = 48
		index, n.bytes = int32(len(n.texts)), n.bytes+len(name)+overhead
		n.texts = append(n.texts, string(name))
		n.interned[n.texts[index]] = index
	}
	return index
}

func (n *names) pathOf(id shortID) string {
	var parts []string
	for at, known := n.placeOf[id]; known && len(parts) < maxPathLength; at, known = n.placeOf[n.trees[at.tree]] {
		parts = append(parts, n.texts[at.name])
	}
	slices.Reverse(parts)
	return strings.Join(parts, "/")
}
