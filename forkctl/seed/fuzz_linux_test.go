package seed

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/moby/moby/client"
	"github.com/stretchr/testify/require"

	"bulkhead/secretsfs"

	"bulkhead/internal/testhost"
)

// No stream writes outside its target, or makes a device, a socket or an attribute that is not carried.
func FuzzUnpack(f *testing.F) {
	for _, stream := range badStreams(f, "../outside") {
		f.Add(stream)
	}
	file := named(typeFile, "d/f", "")
	file.Xattrs = []xattr{{[]byte("user.a"), []byte("b")}}
	f.Add(craft(f, named(typeFolder, "d", ""), file, named(typeSymlink, "l", "../outside"), named(typeHardLink, "h", "d/f"), named(typePipe, "p", "")))
	top := f.TempDir()
	dst, outside := filepath.Join(top, "repo"), filepath.Join(top, "outside")
	testhost.Shell(f, top, "mkdir outside; echo safe >outside/canary")
	state := func(t *testing.T) (changed [2]any) {
		for i, name := range []string{outside, outside + "/canary"} {
			changed[i] = changeTime(t, name)
		}
		return changed
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		before := state(t)
		require.NoError(t, errors.Join(os.RemoveAll(dst), os.Mkdir(dst, 0o700)))
		root, err := os.OpenRoot(dst)
		require.NoError(t, err)
		defer root.Close()
		_, _ = Unpack(t.Context(), bytes.NewReader(stream), Target{
			Repo: root, Secrets: func(map[string]secretsfs.Secret) error { return nil },
			Docker: func(context.Context) (*client.Client, error) { return nil, errNoDocker },
		})
		if beside, err := os.ReadDir(top); err != nil || len(beside) != 2 || state(t) != before {
			t.Fatalf("something outside the target changed: %v, %v", beside, err)
		}
		require.NoError(t, walk(t.Context(), dst, func(n node) error {
			if n.info.Mode()&(fs.ModeDevice|fs.ModeSocket) != 0 {
				return errors.New("it is a device or a socket")
			}
			if n.file == nil {
				return nil
			}
			xattrs, err := readXattrs(n.file)
			w := NewWriter(nil)
			if w.kept(xattrs, n.path); len(w.Warnings()) > 0 {
				return errors.New(w.Warnings()[0])
			}
			return err
		}))
	})
}
