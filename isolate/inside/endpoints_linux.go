package inside

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"os/exec"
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

const (
	roleForget  = "bulkhead-forget-endpoints"
	forgetLimit = 3 * time.Second
)

// forgetEndpointsApart runs forgetEndpoints in a child, since bbolt panics, faults or never
// returns on a damaged file. Whether that file will do is for dockerd alone to say.
func forgetEndpointsApart(ctx context.Context, store string) error {
	if _, err := os.Stat(store); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	child := exec.CommandContext(ctx, "/proc/self/exe", store)
	child.Args[0], child.Stderr = roleForget, os.Stderr
	return child.Run()
}

// forgetEndpoints removes the records that dockerd is about to remove itself: the endpoints of
// containers, none of which runs in a new cell, and the default bridge, which it always makes anew.
// dockerd would first rebuild each in the kernel, at a quarter of a second apiece.
func forgetEndpoints(store string) error {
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
		err := records.ForEach(func(key, _ []byte) error {
			stale = append(stale, staleKeys(string(key), records.Get)...)
			return nil
		})
		for _, key := range stale {
			err = errors.Join(err, records.Delete([]byte(key)))
		}
		return err
	})
}

// staleKeys returns the keys to remove on account of one record.
func staleKeys(key string, get func(key []byte) []byte) []string {
	name, known := strings.CutPrefix(key, networkKeys)
	if !known {
		return nil
	}
	kind, rest, _ := strings.Cut(name, "/")
	id, _, _ := strings.Cut(rest, "/")
	keyOf := func(kind string) string { return networkKeys + kind + "/" + id + "/" }
	read := func(kind string) record { return parseRecord(get([]byte(keyOf(kind)))) }
	switch kind {
	case "sandbox", "bridge-endpoint":
		return []string{key}
	case "endpoint":
		// Other drivers keep records of their own, and must be told.
		if network := read("network"); network.NetworkType == "bridge" && network.IPAMType == "default" {
			return []string{key}
		}
	case "network":
		// A user can give a network any option of the default bridge, but not its name.
		// At another address than the first, only its record keeps it there.
		if read("network").Name == "bridge" && read("bridge").AddressIPv4 == firstBridge {
			return []string{keyOf("network"), keyOf("bridge"), keyOf("endpoint_count")}
		}
	}
	return nil
}

// record is what matters here of a network's record, and of its bridge's.
type record struct {
	Name, NetworkType, IPAMType, AddressIPv4 string
}

// parseRecord returns the zero record for one that is missing or damaged.
func parseRecord(value []byte) (r record) {
	const revisionSize = 8
	if json.Unmarshal(value[min(revisionSize, len(value)):], &r) != nil {
		return record{}
	}
	return r
}
