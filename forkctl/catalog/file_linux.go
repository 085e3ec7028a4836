package catalog

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"runtime/debug"
	"strconv"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"golang.org/x/sys/unix"

	"bulkhead/internal/durable"
)

const (
	lockPatience = 2 * time.Second
	// spareRoom is reserved in the file, so that repos can be deleted when the disk is full.
	spareRoom = 1 << 20
)

var (
	metaBucket  = []byte("meta")
	versionKey  = []byte("version")
	reposBucket = []byte("repos")
)

// openFile returns the entries of the file that are whole, and a new file that holds
// them. bbolt trusts its list of free pages, so damage there would spread with each write.
func openFile(path string) (_ *bbolt.DB, entries map[string]entry, sound bool, err error) {
	entries = map[string]entry{}
	switch err = readFile(path, entries); {
	case errors.Is(err, errDamaged):
		aside := path + ".damaged-" + time.Now().UTC().Format("20060102T150405.000")
		slog.Error("the catalog is damaged, and is rebuilt from the pool", "kept_as", aside, "error", err)
		if err := os.Link(path, aside); err != nil {
			return nil, nil, false, err
		}
	case err == nil:
		sound = true
	case !errors.Is(err, fs.ErrNotExist):
		return nil, nil, false, err
	}
	db, err := writeFile(path, entries)
	if err != nil && sound { // A full disk must not keep production from starting.
		slog.Warn("the catalog could not be written anew, and is used as it is", "error", err)
		db, err = bbolt.Open(path, 0o600, &bbolt.Options{Timeout: lockPatience})
	}
	return db, entries, sound, err
}

// readFile changes nothing in the file. On damage bbolt may panic, or read past its mapping.
func readFile(path string, entries map[string]entry) (err error) {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if info.Size() == 0 {
		return fmt.Errorf("%w: it is empty", errDamaged)
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", errDamaged, cause)
		}
	}()
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: true, Timeout: lockPatience})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return errors.New("another daemon is using it")
	} else if err != nil {
		return fmt.Errorf("%w: %w", errDamaged, err)
	}
	defer db.Close()

	// Pages that lead in a circle end the process, and the next one finds this mark.
	mark := path + ".reading"
	defer os.Remove(mark)
	if errors.Is(os.Link(path, mark), fs.ErrExist) {
		return fmt.Errorf("%w: the last daemon died while reading it", errDamaged)
	}
	return db.View(func(tx *bbolt.Tx) error { return readEntries(tx, entries) })
}

func readEntries(tx *bbolt.Tx, entries map[string]entry) (damage error) {
	meta, repos := tx.Bucket(metaBucket), tx.Bucket(reposBucket)
	if meta == nil {
		return errDamaged
	}
	found, _ := strconv.Atoi(string(meta.Get(versionKey))) // 0 is no version.
	if found > version {
		return newer(found)
	} else if found != version || repos == nil {
		return errDamaged
	}
	const longestGUID = 100
	cursor := repos.Cursor()
	for guid, stored := cursor.First(); guid != nil; guid, stored = cursor.Next() {
		if len(guid) > longestGUID {
			return errDamaged
		}
		if e, err := decode(string(guid), stored); err == nil {
			entries[e.Repo.GUID] = e
		} else {
			damage = errDamaged // In a file of this version, so is an entry of another.
		}
	}
	return damage
}

func writeFile(path string, entries map[string]entry) (*bbolt.DB, error) {
	draft := path + ".new"
	if err := os.RemoveAll(draft); err != nil {
		return nil, err
	}
	db, err := bbolt.Open(draft, 0o600, &bbolt.Options{Timeout: lockPatience, OpenFile: openWithRoom})
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(draft))
	}
	if err = db.Update(func(tx *bbolt.Tx) error { return writeEntries(tx, entries) }); err == nil {
		err = durable.Rename(draft, path)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close(), os.RemoveAll(draft))
	}
	return db, nil
}

func openWithRoom(path string, flag int, perm os.FileMode) (*os.File, error) {
	file, err := os.OpenFile(path, flag, perm)
	if err == nil {
		if err := unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, spareRoom); errors.Is(err, unix.ENOSPC) {
			return nil, errors.Join(err, file.Close())
		}
	}
	return file, err
}

func writeEntries(tx *bbolt.Tx, entries map[string]entry) error {
	meta, metaErr := tx.CreateBucket(metaBucket)
	repos, err := tx.CreateBucket(reposBucket)
	if err := errors.Join(metaErr, err); err != nil {
		return err
	}
	for guid, e := range entries {
		stored, err := e.encode()
		if err := errors.Join(err, repos.Put([]byte(guid), stored)); err != nil {
			return err
		}
	}
	return meta.Put(versionKey, []byte(strconv.Itoa(version)))
}
