package githistory

import (
	"cmp"
	"crypto"
	_ "crypto/sha1" //nolint:gosec // Git names its objects with it.
	_ "crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
)

const (
	// maxObjects bounds the index of one pack, at about 50 bytes for each.
	maxObjects = 500_000
	// maxHeld bounds the bases that wait for further deltas.
	maxHeld = 12 << 20
	// maxBranches bounds how many of them there are.
	maxBranches = 1000
)

var (
	errTooMany = fmt.Errorf("the pack has over %d objects", maxObjects)
	errTooDeep = errors.New("its deltas need too much memory")
	errNoBase  = errors.New("a delta's base is not in the pack")
)

// The types of a pack's entries, as in gitformat-pack(5).
const (
	commitType = 1
	treeType   = 2
	blobType   = 3
	tagType    = 4
	ofsDelta   = 6
	refDelta   = 7
)

var typeNames = map[byte]string{commitType: "commit", treeType: "tree", blobType: "blob", tagType: "tag"}

// shortID is the start of an object's name. A collision can only mislabel text, or garble a delta that its author could have left out.
type shortID uint64

func shorten(id []byte) shortID { return shortID(binary.BigEndian.Uint64(id)) }

type entry struct {
	// start is the offset of the header, and the data is header bytes further.
	start, size int64
	// weight counts the entry and the deltas that are known to depend on it.
	weight       int32
	kind, header byte
	done         bool
}

// A link says that an entry is a delta of a base, which is known by its index or by its shortID.
type link struct {
	base  uint64
	delta int32
}

type pack struct {
	*reader
	hash             crypto.Hash
	entries          []entry
	byOffset, byName []link
	names            names
	// stopped is why the index ends early, and missing how many objects come after that.
	stopped error
	missing int
}

func (r *reader) pack() {
	// Only the length of its checksum and of its bases' names tells which hash a pack uses.
	p := r.index(crypto.SHA1)
	if r.failure == nil && (errors.Is(p.stopped, errDamaged) || p.stopped == nil && r.size-r.offset() == int64(crypto.SHA256.Size())) {
		if other := r.index(crypto.SHA256); len(other.entries) >= len(p.entries) && other.stopped == nil {
			p = other
		}
	}
	r.skip(p.missing, p.stopped)
	p.sortLinks()
	// Trees come first, for the names that they give to blobs.
	for _, kind := range []byte{treeType, blobType, commitType, tagType} {
		for i := range p.entries {
			if p.entries[i].kind == kind && r.failure == nil {
				p.root(int32(i))
			}
		}
	}
	for _, e := range p.entries {
		if !e.done {
			r.skip(1, errNoBase)
		}
	}
}

// index finds the entries. Each must be inflated to find the next.
func (r *reader) index(hash crypto.Hash) *pack {
	p := &pack{reader: r, hash: hash}
	r.seek(0)
	var header struct{ Magic, Version, Count uint32 }
	if binary.Read(r.buffer, binary.BigEndian, &header) != nil || header.Version != 2 && header.Version != 3 {
		p.stopped, p.missing = errDamaged, 1
		return p
	}
	p.entries = make([]entry, 0, min(int64(header.Count), maxObjects, r.size/8))
	for len(p.entries) < int(header.Count) && p.stopped == nil {
		p.stopped = p.indexEntry()
	}
	p.missing = int(header.Count) - len(p.entries)
	return p
}

func (p *pack) indexEntry() error {
	if len(p.entries) == maxObjects {
		return errTooMany
	}
	e := entry{start: p.offset(), weight: 1}
	first, err := p.buffer.ReadByte()
	if err != nil {
		return errDamaged
	}
	e.kind, e.size = first>>4&7, int64(first&15)
	if first&0x80 != 0 {
		rest, err := binary.ReadUvarint(p.buffer)
		if err != nil || rest >= 1<<58 {
			return errDamaged
		}
		e.size |= int64(rest) << 4
	}
	base, err := p.readBase(e)
	if err != nil {
		return err
	}
	e.header = byte(p.offset() - e.start)
	stream, err := p.inflate()
	if err != nil {
		return err
	}
	if size, err := io.Copy(io.Discard, stream); err != nil || size != e.size {
		return cmp.Or(err, errDamaged)
	}
	switch to := (link{base, int32(len(p.entries))}); e.kind {
	case ofsDelta:
		p.byOffset = append(p.byOffset, to)
	case refDelta:
		p.byName = append(p.byName, to)
	}
	p.entries = append(p.entries, e)
	return nil
}

// readBase reads what a delta's header says of its base. One that is given by offset comes earlier, so those form no cycle.
func (p *pack) readBase(e entry) (uint64, error) {
	switch e.kind {
	case refDelta:
		id := make([]byte, p.hash.Size())
		err := readFull(p.buffer, id)
		return uint64(shorten(id)), err
	case ofsDelta:
		distance := int64(-1)
		for more := true; more; {
			c, err := p.buffer.ReadByte()
			if err != nil || distance > e.start {
				return 0, errDamaged
			}
			distance, more = (distance+1)<<7|int64(c&0x7f), c&0x80 != 0
		}
		base, found := slices.BinarySearchFunc(p.entries, e.start-distance, func(e entry, start int64) int { return cmp.Compare(e.start, start) })
		if !found {
			return 0, errDamaged
		}
		return uint64(base), nil
	}
	if typeNames[e.kind] == "" {
		return 0, errDamaged
	}
	return 0, nil
}

// sortLinks puts the delta with the most dependents last for each base. A base is dropped before its last delta is
// followed, so few bases are in memory at once.
func (p *pack) sortLinks() {
	for _, l := range slices.Backward(p.byOffset) {
		p.entries[l.base].weight += p.entries[l.delta].weight
	}
	for _, links := range [][]link{p.byOffset, p.byName} {
		slices.SortFunc(links, func(a, b link) int {
			return cmp.Or(cmp.Compare(a.base, b.base), cmp.Compare(p.entries[a.delta].weight, p.entries[b.delta].weight))
		})
	}
}

// deltasOf hands out each link once, which also ends any cycle.
func (p *pack) deltasOf(links []link, base uint64) (deltas []int32) {
	first, _ := slices.BinarySearchFunc(links, base, func(l link, base uint64) int { return cmp.Compare(l.base, base) })
	for _, l := range links[first:] {
		if l.base != base || p.entries[l.delta].done {
			break
		}
		p.entries[l.delta].done = true
		deltas = append(deltas, l.delta)
	}
	return deltas
}

func (p *pack) open(i int32) (io.Reader, error) {
	p.seek(p.entries[i].start + int64(p.entries[i].header))
	return p.inflate()
}

func (p *pack) data(i int32) ([]byte, error) {
	if p.entries[i].size > maxWhole {
		return nil, errTooLarge
	}
	stream, err := p.open(i)
	if err != nil {
		return nil, err
	}
	data := make([]byte, p.entries[i].size)
	return data, readFull(stream, data)
}

// root reads an entry that is no delta, and all that depend on it.
func (p *pack) root(i int32) {
	e := &p.entries[i]
	e.done = true
	content, err := p.data(i)
	if errors.Is(err, errTooLarge) {
		var stream io.Reader
		if stream, err = p.open(i); err == nil {
			err = p.pieces(stream, e.size)
		}
		if err == nil {
			p.skip(len(p.deltasOf(p.byOffset, uint64(i))), errTooLarge)
			return
		}
	}
	if err != nil {
		p.skip(1, err)
		return
	}
	p.follow(e.kind, i, content)
}

// follow visits an object, and then its deltas, depth first.
func (p *pack) follow(kind byte, i int32, content []byte) {
	type base struct {
		content []byte
		deltas  []int32
	}
	var stack []base
	held := 0
	push := func(i int32, content []byte) {
		id := p.object(kind, content)
		deltas := append(p.deltasOf(p.byName, uint64(shorten(id))), p.deltasOf(p.byOffset, uint64(i))...)
		if held+len(content) > maxHeld || len(stack) == maxBranches {
			p.skip(len(deltas), errTooDeep)
		} else if len(deltas) > 0 {
			stack, held = append(stack, base{content, deltas}), held+len(content)
		}
	}
	for push(i, content); len(stack) > 0 && p.failure == nil; {
		top := &stack[len(stack)-1]
		from, next := top.content, top.deltas[0]
		if top.deltas = top.deltas[1:]; len(top.deltas) == 0 {
			*top = base{}
			stack, held = stack[:len(stack)-1], held-len(from)
		}
		if result, err := p.resolve(from, next); err != nil {
			p.skip(1, err)
		} else {
			push(next, result)
		}
	}
}

func (p *pack) resolve(base []byte, i int32) ([]byte, error) {
	delta, err := p.data(i)
	if err != nil {
		return nil, err
	}
	result, err := applyDelta(base, delta)
	if err != nil {
		return nil, err
	}
	return result, p.spend(int64(len(result)))
}

// object takes in a whole object, and returns its name.
func (p *pack) object(kind byte, content []byte) []byte {
	hash := p.hash.New()
	_, _ = fmt.Fprintf(hash, "%s %d\x00", typeNames[kind], len(content))
	hash.Write(content)
	id := hash.Sum(nil)
	switch {
	case kind == treeType:
		p.names.addTree(shorten(id), content, len(id))
	case isText(content):
		p.failure = p.visit(Blob{ID: hex.EncodeToString(id), Name: p.names.pathOf(shorten(id)), Content: content})
	}
	return id
}
