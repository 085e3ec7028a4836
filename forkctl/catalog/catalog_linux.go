package catalog

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

const version = "1"

var (
	metaBucket  = []byte("meta")
	versionKey  = []byte("version")
	reposBucket = []byte("repos")
)

// Catalog is the open file. Every change is on disk when its call returns.
type Catalog struct {
	db *bbolt.DB
}

// Open opens or makes a catalog, which only one process can have open. One of
// another version is refused untouched.
func Open(path string) (*Catalog, error) {
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{Timeout: 2 * time.Second})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("another daemon is using %s", path)
	}
	if err != nil {
		return nil, fmt.Errorf("open the catalog %s: %w", path, err)
	}
	if err := db.Update(initialize); err != nil {
		db.Close()
		return nil, fmt.Errorf("open the catalog %s: %w", path, err)
	}
	return &Catalog{db}, nil
}

func initialize(tx *bbolt.Tx) error {
	if meta := tx.Bucket(metaBucket); meta != nil {
		if found := string(meta.Get(versionKey)); found != version {
			return fmt.Errorf("it has version %q and this Bulkhead reads version %s: upgrade Bulkhead", found, version)
		}
		return nil
	}
	meta, err := tx.CreateBucket(metaBucket)
	if err != nil {
		return err
	}
	_, err = tx.CreateBucket(reposBucket)
	return errors.Join(err, meta.Put(versionKey, []byte(version)))
}

// Close releases the file.
func (c *Catalog) Close() error { return c.db.Close() }

// Put adds or replaces a repo.
func (c *Catalog) Put(repo Repo) error {
	value, err := json.Marshal(repo)
	if err != nil {
		return err
	}
	return c.change(repo.GUID, func(repos *bbolt.Bucket, key []byte) error { return repos.Put(key, value) })
}

// Delete removes a repo, if it is there.
func (c *Catalog) Delete(guid string) error { return c.change(guid, (*bbolt.Bucket).Delete) }

func (c *Catalog) change(guid string, edit func(repos *bbolt.Bucket, key []byte) error) error {
	if err := c.db.Update(func(tx *bbolt.Tx) error { return edit(tx.Bucket(reposBucket), []byte(guid)) }); err != nil {
		return fmt.Errorf("write the catalog: %w", err)
	}
	return nil
}

// List returns every repo.
func (c *Catalog) List() (repos []Repo, err error) {
	err = c.db.View(func(tx *bbolt.Tx) error {
		return tx.Bucket(reposBucket).ForEach(func(guid, value []byte) error {
			var repo Repo
			if err := json.Unmarshal(value, &repo); err != nil {
				return fmt.Errorf("read repo %s in the catalog: %w", guid, err)
			}
			repos = append(repos, repo)
			return nil
		})
	})
	return repos, err
}
