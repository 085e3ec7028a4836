package inside

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"go.etcd.io/bbolt"

	"bulkhead/isolate/plan"
)

// Docker keeps its networks in this form from 20.10 to 29. What a later one keeps otherwise is left alone.
const (
	networkStore  = plan.DataRoot + "/network/files/local-kv.db"
	networkBucket = "libnetwork"
	networkKeys   = "docker/network/v1.0/"
	// firstBridge is the address that a new dockerd gives docker0.
	firstBridge = "172.17.0.1/16"
)

// ofContainers are the kinds of record that end with a container's run.
var ofContainers = []string{"sandbox", "endpoint", "bridge-endpoint"}

// forgetEndpoints removes the records that dockerd is about to remove itself: the endpoints of
// containers, none of which runs in a new cell, and the default bridge, which it always makes anew.
// dockerd would first rebuild each in the kernel, at a quarter of a second apiece.
func forgetEndpoints(store string) error {
	if _, err := os.Stat(store); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	db, err := bbolt.Open(store, 0o644, &bbolt.Options{Timeout: time.Second})
	if err != nil {
		return err
	}
	defer db.Close()
	return db.Update(func(tx *bbolt.Tx) error {
		records := tx.Bucket([]byte(networkBucket))
		if records == nil {
			return nil
		}
		var stale []string
		err := records.ForEach(func(key, value []byte) error {
			stale = append(stale, staleKeys(string(key), value)...)
			return nil
		})
		for _, key := range stale {
			err = errors.Join(err, records.Delete([]byte(key)))
		}
		return err
	})
}

// staleKeys returns the keys to remove on account of one record.
func staleKeys(key string, value []byte) []string {
	name, known := strings.CutPrefix(key, networkKeys)
	kind, id, _ := strings.Cut(name, "/")
	switch {
	case known && slices.Contains(ofContainers, kind):
		return []string{key}
	case known && kind == "bridge" && isFirstBridge(value):
		return []string{key, networkKeys + "network/" + id, networkKeys + "endpoint_count/" + id}
	default:
		return nil
	}
}

// isFirstBridge is false for a default bridge at another address, which only its record keeps there.
func isFirstBridge(record []byte) bool {
	const revisionSize = 8
	var bridge struct {
		DefaultBridge bool
		AddressIPv4   string
	}
	err := json.Unmarshal(record[min(revisionSize, len(record)):], &bridge)
	return err == nil && bridge.DefaultBridge && bridge.AddressIPv4 == firstBridge
}
