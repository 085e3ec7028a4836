package inside

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"
)

func TestMain(m *testing.M) {
	if os.Args[0] == roleForget {
		Main()
	}
	m.Run()
}

const otherBridge = "172.19.0.1/16"

// bridgeAt returns the records of a network that has the options of the default bridge.
func bridgeAt(name, address string) map[string]string {
	return map[string]string{
		"network/" + name + "/":        `{"name": "` + name + `", "networkType": "bridge", "ipamType": "default"}`,
		"bridge/" + name + "/":         `{"DefaultBridge": true, "AddressIPv4": "` + address + `"}`,
		"endpoint_count/" + name + "/": "{}",
	}
}

func TestForgetEndpoints(t *testing.T) {
	ofContainers := map[string]string{"sandbox/web/": "{}", "endpoint/shop/web/": "{}", "bridge-endpoint/web/": "{}"}
	ofOtherDrivers := map[string]string{
		"network/lan/": `{"networkType": "macvlan", "ipamType": "default"}`, "endpoint/lan/web/": "{}", "macvlan/endpoint/web/": "{}",
		"network/leased/": `{"networkType": "bridge", "ipamType": "plugin"}`, "endpoint/leased/web/": "{}",
	}
	for name, c := range map[string]struct{ gone, kept map[string]string }{
		"as usual":      {merged(ofContainers, bridgeAt("bridge", firstBridge)), bridgeAt("shop", otherBridge)},
		"docker0 moved": {ofContainers, merged(bridgeAt("bridge", otherBridge), bridgeAt("shop", firstBridge))},
		"other drivers": {nil, ofOtherDrivers},
	} {
		path := storeWith(t, merged(c.gone, c.kept))
		require.NoError(t, forgetEndpointsApart(t.Context(), path))
		var kept []string
		withRecords(t, path, func(records *bbolt.Bucket) {
			require.NoError(t, records.ForEach(func(key, _ []byte) error {
				kept = append(kept, strings.TrimPrefix(string(key), networkKeys))
				return nil
			}))
		})
		if want := slices.Sorted(maps.Keys(c.kept)); !slices.Equal(kept, want) {
			t.Errorf("%s: kept %q; want %q", name, kept, want)
		}
	}
}

// bbolt panics on this store.
func TestDamagedStoreIsLeftToDocker(t *testing.T) {
	path := storeWith(t, bridgeAt("bridge", firstBridge))
	damaged, err := os.ReadFile(path)
	require.NoError(t, err)
	clear(damaged[2*os.Getpagesize():])
	require.NoError(t, os.WriteFile(path, damaged, 0o600))
	if forgetEndpointsApart(t.Context(), path) == nil {
		t.Error("no error")
	}
	if after, err := os.ReadFile(path); err != nil || !bytes.Equal(after, damaged) {
		t.Errorf("the store was changed (%v)", err)
	}
}

// FuzzStaleKeys checks that no record takes a user's network with it.
func FuzzStaleKeys(f *testing.F) {
	f.Add("network/bridge/", `{"name": "bridge", "AddressIPv4": "`+firstBridge+`"}`)
	f.Add("endpoint/shop/web/", "")
	f.Fuzz(func(t *testing.T, name, value string) {
		shop := bridgeAt("shop", firstBridge)
		all := merged(map[string]string{name: value}, shop)
		get := func(key []byte) []byte { return stored(all[strings.TrimPrefix(string(key), networkKeys)]) }
		for _, key := range staleKeys(networkKeys+name, get) {
			if shop[strings.TrimPrefix(key, networkKeys)] != "" {
				t.Errorf("%q removes %q", name, key)
			}
		}
	})
}

func merged(a, b map[string]string) map[string]string {
	both := map[string]string{}
	maps.Copy(both, a)
	maps.Copy(both, b)
	return both
}

func stored(value string) []byte { return append(make([]byte, 8), value...) }

func storeWith(t *testing.T, values map[string]string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "local-kv.db")
	withRecords(t, path, func(records *bbolt.Bucket) {
		for key, value := range values {
			require.NoError(t, records.Put([]byte(networkKeys+key), stored(value)))
		}
	})
	return path
}

func withRecords(t *testing.T, path string, use func(*bbolt.Bucket)) {
	t.Helper()
	db, err := bbolt.Open(path, 0o600, nil)
	require.NoError(t, err)
	defer db.Close()
	require.NoError(t, db.Update(func(tx *bbolt.Tx) error {
		records, err := tx.CreateBucketIfNotExists([]byte(networkBucket))
		if err == nil {
			use(records)
		}
		return err
	}))
}
