package catalog

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
)

const version = 1

// ErrNewer means that something was stored by a later release. It is left as it is.
var ErrNewer = errors.New("upgrade Bulkhead")

var errDamaged = errors.New("it is damaged")

// entry is a record as the catalog and its copy hold it.
type entry struct {
	// Revision grows with each change, which tells the later of the two.
	Revision int64 `json:"revision"`
	Repo     Repo  `json:"repo"`
}

// envelope gives an entry a checksum, since bbolt has none for what it stores.
type envelope struct {
	Version int             `json:"version"`
	CRC32   uint32          `json:"crc32"`
	Entry   json.RawMessage `json:"entry"`
}

func (e entry) encode() ([]byte, error) {
	content, err := json.Marshal(e)
	if err != nil {
		return nil, err
	}
	return json.Marshal(envelope{version, crc32.ChecksumIEEE(content), content})
}

func decode(guid string, stored []byte) (e entry, _ error) {
	var outer envelope
	err := json.Unmarshal(stored, &outer) // It reads the version even if another field has changed its type.
	if outer.Version > version {
		return entry{}, newer(outer.Version)
	}
	if err != nil || outer.Version != version || outer.CRC32 != crc32.ChecksumIEEE(outer.Entry) ||
		json.Unmarshal(outer.Entry, &e) != nil || e.Repo.GUID != guid {
		return entry{}, errDamaged
	}
	return e, nil
}

func newer(found int) error {
	return fmt.Errorf("it has version %d and this Bulkhead reads version %d: %w", found, version, ErrNewer)
}
