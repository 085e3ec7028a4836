package review

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"

	"bulkhead/internal/fault"
	"bulkhead/internal/tree"
)

const (
	maxDepth = 200
	// maxPath leaves room for one more name within the kernel's limit.
	maxPath   = 3800
	batchSize = 512
)

// ErrTooMuch means that a fork has more changes than can be listed.
var ErrTooMuch = fault.New(fault.Failed, "too much has changed to be listed").
	Try("Remove what was generated, or move it to a volume", "bulkhead", "term", "connect", "-r", fault.Repo)

// walk visits each path beneath top in either tree, in order, a folder before what
// it holds. It opens no file. A folder that it does not enter has Hold set.
// The two trees are gone through at once, since each waits for a disk that it has just mounted.
func walk(ctx context.Context, before, after Tree, top string, visit func(Change) error) error {
	var listers sync.WaitGroup
	defer listers.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	start := func(t Tree) *listing {
		l := &listing{batches: make(chan []listed, 8)}
		listers.Go(func() {
			defer close(l.batches)
			if err := l.fill(ctx, t, top); errors.Is(err, tree.ErrTooLarge) {
				cancel(fmt.Errorf("%w: %w", ErrTooMuch, err))
			} else if err != nil {
				cancel(err)
			}
		})
		return l
	}
	olds, news := start(before), start(after)
	for {
		old, now := olds.peek(), news.peek()
		if ctx.Err() != nil || old == nil && now == nil {
			return context.Cause(ctx)
		}
		var c Change
		order := inOrder(old, now)
		if order <= 0 {
			olds.take(&c, &c.Old)
		}
		if order >= 0 {
			news.take(&c, &c.New)
		}
		if err := visit(c); err != nil {
			return err
		}
	}
}

type listed struct {
	path  string
	depth int
	node  Node
}

func (l listed) isTooDeep() bool {
	return l.node.IsFolder() && (l.depth >= maxDepth || len(l.path) > maxPath)
}

// inOrder compares the next of each side. The deeper one is in a folder that the other side has left.
func inOrder(old, now *listed) int {
	switch {
	case now == nil:
		return -1
	case old == nil:
		return 1
	default:
		return cmp.Or(now.depth-old.depth, strings.Compare(old.path, now.path))
	}
}

// listing is one tree's paths, as another goroutine finds them.
type listing struct {
	batches chan []listed
	current []listed
}

func (l *listing) fill(ctx context.Context, t Tree, top string) error {
	folder, err := t.folderIfAny(top)
	if folder.File == nil {
		return err
	}
	defer folder.Close()
	batch := make([]listed, 0, batchSize)
	send := func() {
		select {
		case l.batches <- batch:
		case <-ctx.Done():
		}
		batch = make([]listed, 0, batchSize)
	}
	defer send()
	return tree.Walk(ctx, folder.File, func(e tree.Entry) error {
		found := listed{e.Path, 1 + strings.Count(e.Path, "/"), nodeOf(&e.Stat_t)}
		if batch = append(batch, found); len(batch) == batchSize {
			send()
		}
		if found.isTooDeep() {
			return fs.SkipDir
		}
		return nil
	})
}

// peek returns nil at the end. An empty batch is not the end: a failure may be yet to be told.
func (l *listing) peek() *listed {
	for len(l.current) == 0 {
		var more bool
		if l.current, more = <-l.batches; !more {
			return nil
		}
	}
	return &l.current[0]
}

func (l *listing) take(c *Change, side *Node) {
	if c.Path, *side = l.current[0].path, l.current[0].node; l.current[0].isTooDeep() {
		c.Hold = TooDeep
	}
	l.current = l.current[1:]
}
