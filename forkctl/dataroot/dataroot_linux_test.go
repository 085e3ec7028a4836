package dataroot_test

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"bulkhead/forkctl/dataroot"
)

// FuzzContainerFiles checks that whatever a cell has written can be scrubbed, and that the same containers run afterwards.
func FuzzContainerFiles(f *testing.F) {
	f.Add(`{"State": {"Running": true, "Health": {"Status": "unhealthy", "Log": [{"Output": "x"}]}}, "HasBeenStartedBefore": true,
		"NetworkSettings": {"Ports": {"80/tcp": [{"HostIp": "0.0.0.0", "HostPort": "1"}, {"HostIp": "::", "HostPort": "1"}]}},
		"MountPoints": {"/data": {"Type": "volume", "Name": "../..", "RW": true}}}`, `{"AutoRemove": true}`)
	f.Add(`{"State": null}`, `null`)
	f.Add(`[]`, ``)
	f.Fuzz(func(t *testing.T, config, hostConfig string) {
		top := t.TempDir()
		dir := filepath.Join(top, "containers", strings.Repeat("a", 64))
		err := errors.Join(
			os.MkdirAll(dir, 0o700),
			os.WriteFile(filepath.Join(dir, "config.v2.json"), []byte(config), 0o600),
			os.WriteFile(filepath.Join(dir, "hostconfig.json"), []byte(hostConfig), 0o600),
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
	})
}
