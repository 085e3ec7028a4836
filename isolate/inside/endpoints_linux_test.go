package inside

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/bbolt"
)

func TestForgetEndpoints(t *testing.T) {
	for address, want := range map[string][]string{
		firstBridge:     {"bridge/shop/", "endpoint_count/shop/", "network/shop/"},
		"172.19.0.1/16": {"bridge/docker0/", "bridge/shop/", "endpoint_count/docker0/", "endpoint_count/shop/", "network/docker0/", "network/shop/"},
	} {
		path := filepath.Join(t.TempDir(), "local-kv.db")
		withRecords(t, path, func(records *bbolt.Bucket) {
			for key, value := range map[string]string{
				"network/shop/": "{}", "endpoint_count/shop/": "{}", "bridge/shop/": `{"DefaultBridge": false, "AddressIPv4": "` + firstBridge + `"}`,
				"network/docker0/": "{}", "endpoint_count/docker0/": "{}", "bridge/docker0/": `{"DefaultBridge": true, "AddressIPv4": "` + address + `"}`,
				"sandbox/web/": "{}", "endpoint/shop/web/": "{}", "bridge-endpoint/web/": "{}",
			} {
				must(t, records.Put([]byte(networkKeys+key), append(make([]byte, 8), value...)))
			}
		})
		must(t, forgetEndpoints(path))
		var kept []string
		withRecords(t, path, func(records *bbolt.Bucket) {
			must(t, records.ForEach(func(key, _ []byte) error {
				kept = append(kept, strings.TrimPrefix(string(key), networkKeys))
				return nil
			}))
		})
		if !slices.Equal(kept, want) {
			t.Errorf("with docker0 at %s, kept %q; want %q", address, kept, want)
		}
	}
}

// FuzzStaleKeys checks that no record takes another network with it.
func FuzzStaleKeys(f *testing.F) {
	f.Add("bridge/docker0/", []byte(`12345678{"DefaultBridge": true, "AddressIPv4": "`+firstBridge+`"}`))
	f.Add("network/shop/", []byte("short"))
	f.Fuzz(func(t *testing.T, name string, value []byte) {
		for _, key := range staleKeys(networkKeys+name, value) {
			if id, isNetwork := strings.CutPrefix(key, networkKeys+"network/"); isNetwork && name != "bridge/"+id {
				t.Errorf("%q removes %q", name, key)
			}
		}
	})
}

func withRecords(t *testing.T, path string, use func(*bbolt.Bucket)) {
	t.Helper()
	db, err := bbolt.Open(path, 0o600, nil)
	must(t, err)
	defer db.Close()
	must(t, db.Update(func(tx *bbolt.Tx) error {
		records, err := tx.CreateBucketIfNotExists([]byte(networkBucket))
		if err == nil {
			use(records)
		}
		return err
	}))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
