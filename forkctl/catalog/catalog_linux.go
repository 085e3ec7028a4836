package catalog

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"go.etcd.io/bbolt"

	"bulkhead/internal/crashpoint"
)

// Catalog is the open file. Every change is on disk when its call returns, and is
// then copied to the pool. The caller orders the calls about one repo.
type Catalog struct {
	db *bbolt.DB
	// opened is what the file held, until Load; sound says that this was all of it.
	opened map[string]entry
	sound  bool
	copies copies
	// outside holds the latest change of each repo's rights.
	outside copies
	// bootStamp is what the clock would have read when the host booted.
	bootStamp Stamp
	clockFile string

	mu        sync.Mutex
	revisions map[string]int64
	rights    map[string]string
	// uncopied are the entries that the pool could not take.
	uncopied map[string]entry
}

// Open opens or makes a catalog, which only one process can have open. A newer
// one is refused untouched, and a damaged one is kept aside. Load comes next.
func Open(path string) (*Catalog, error) {
	db, entries, sound, err := openFile(path)
	if err != nil {
		return nil, fmt.Errorf("open the catalog %s: %w", path, err)
	}
	return &Catalog{
		db: db, opened: entries, sound: sound, clockFile: filepath.Join(filepath.Dir(path), "clock.json"),
		revisions: map[string]int64{}, uncopied: map[string]entry{},
		rights: map[string]string{}, outside: copies(filepath.Dir(path) + ".rights"),
	}, nil
}

// Close releases the file.
func (c *Catalog) Close() error { return c.db.Close() }

// Put adds or replaces a repo. A pool that is full does not make it fail; see Mend.
func (c *Catalog) Put(repo Repo) error {
	c.mu.Lock()
	// The clock keeps a record that was made anew ahead of an old catalog that turns up later.
	e := entry{max(c.revisions[repo.GUID]+1, time.Now().UnixMicro()), repo}
	c.revisions[repo.GUID] = e.Revision
	c.mu.Unlock()
	stored, err := e.encode()
	if err != nil {
		return err
	}
	if err := c.change(repo.GUID, func(repos *bbolt.Bucket, key []byte) error { return repos.Put(key, stored) }); err != nil {
		return err
	}
	c.saveRights(e)
	c.copy(e)
	return nil
}

// Mend tries again to copy a repo's record, if that has failed.
func (c *Catalog) Mend(guid string) {
	c.mu.Lock()
	e, behind := c.uncopied[guid]
	c.mu.Unlock()
	if behind {
		c.copy(e)
	}
}

func (c *Catalog) copy(e entry) {
	err := crashpoint.Shared(func() error { return c.copies.write(e) })
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		delete(c.uncopied, e.Repo.GUID)
		return
	}
	if _, known := c.uncopied[e.Repo.GUID]; !known {
		slog.Warn("the pool's copy of a record is behind the catalog", "repo", e.Repo.Name, "error", err)
	}
	c.uncopied[e.Repo.GUID] = e
}

// Delete removes a repo, if it is there. Its copy goes first, or that would bring it back.
func (c *Catalog) Delete(guid string) error {
	if err := c.copies.remove(guid); err != nil {
		return err
	}
	c.mu.Lock()
	delete(c.revisions, guid)
	delete(c.uncopied, guid)
	delete(c.rights, guid)
	c.mu.Unlock()
	_ = os.Remove(c.outside.path(guid)) // Most repos have none.
	return c.change(guid, (*bbolt.Bucket).Delete)
}

func (c *Catalog) change(guid string, edit func(repos *bbolt.Bucket, key []byte) error) error {
	if err := c.db.Update(func(tx *bbolt.Tx) error { return edit(tx.Bucket(reposBucket), []byte(guid)) }); err != nil {
		return fmt.Errorf("write the catalog: %w", err)
	}
	crashpoint.Pass()
	return nil
}
