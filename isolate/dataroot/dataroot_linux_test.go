package dataroot_test

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"bulkhead/isolate/dataroot"
)

// FuzzContainerFiles checks that whatever a cell has written can be edited, that the edits take effect, and that the
// same containers run afterwards.
func FuzzContainerFiles(f *testing.F) {
	const autoRemove = `{"AutoRemove": true}`
	const running = `{"State": {"Running": true, "Health": {"Status": "unhealthy", "Log": [{"Output": "x"}]}}, "HasBeenStartedBefore": true,
		"NetworkSettings": {"Ports": {"80/tcp": [{"HostIp": "0.0.0.0", "HostPort": "1"}, {"HostIp": "::", "HostPort": "1"}]}},
		"MountPoints": {"/data": {"Type": "volume", "Name": "../..", "RW": true}}}`
	f.Add(running, autoRemove)
	f.Add(`{"State": null}`, `null`)
	f.Add(`[]`, ``)
	f.Fuzz(func(t *testing.T, config, hostConfig string) {
		top := t.TempDir()
		dir := filepath.Join(top, "containers", strings.Repeat("a", 64))
		err := errors.Join(
			os.MkdirAll(dir, 0o700),
			os.WriteFile(filepath.Join(dir, "config.v2.json"), []byte(config), 0o600),
			os.WriteFile(filepath.Join(dir, "hostconfig.json"), []byte(hostConfig), 0o600),
			os.WriteFile(filepath.Join(dir, "a-json.log"), []byte("output"), 0o600),
		)
		root, openErr := dataroot.Open(top)
		if err := errors.Join(err, openErr); err != nil {
			t.Fatal(err)
		}
		defer root.Close()
		before, readErr := root.Running()
		_, inventoryErr := root.Inventory()
		if err := errors.Join(readErr, inventoryErr, root.PinRunning(), root.DropOutput(), root.HoldRestarts()); err != nil {
			t.Fatal(err)
		}
		if after, err := root.Running(); err != nil || !reflect.DeepEqual(before, after) {
			t.Errorf("%v ran before, and %v afterwards (%v)", before, after, err)
		}
		if loaded, _ := root.Processes(); len(loaded) == 0 {
			return // dockerd would not load it either.
		}
		require.NoFileExists(t, filepath.Join(dir, "a-json.log"))
		require.NotEqual(t, "true", member(t, dir, "config.v2.json", "HasBeenStartedBefore"))
		require.Empty(t, member(t, dir, "config.v2.json", "State", "Health", "Log"))
		if len(before) > 0 {
			require.NotEqual(t, "true", member(t, dir, "hostconfig.json", "AutoRemove"))
		}
		if config == running && hostConfig == autoRemove {
			require.JSONEq(t, `{"80/tcp": [{"HostIp": "", "HostPort": "1"}]}`, member(t, dir, "hostconfig.json", "PortBindings"))
		}
	})
}

// member returns the JSON at a path in a file, or "" if there is none.
func member(t *testing.T, dir, file string, path ...string) string {
	t.Helper()
	value, err := os.ReadFile(filepath.Join(dir, file))
	require.NoError(t, err)
	for _, name := range path {
		var object map[string]json.RawMessage
		if json.Unmarshal(value, &object) != nil {
			return ""
		}
		value = object[name]
	}
	return string(value)
}
