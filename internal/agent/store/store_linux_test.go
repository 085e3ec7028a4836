package store

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bulkhead/internal/agent"
)

var (
	program = tar.Header{Name: "root/opt/program", Mode: 0o6777}
	last    = tar.Header{Name: agent.LastEntry}
)

func archive(headers ...tar.Header) func() io.Reader {
	var packed bytes.Buffer
	writer := tar.NewWriter(&packed)
	for _, header := range headers {
		_ = writer.WriteHeader(&header) // It fails after a header whose content is missing, which cuts the archive short.
	}
	return func() io.Reader { return bytes.NewReader(packed.Bytes()) }
}

func TestTwoFirstRunsMakeOneCopyForTheirUser(t *testing.T) {
	s := New(t.TempDir(), nil)
	var sent atomic.Int32
	var runs sync.WaitGroup
	for range 4 {
		runs.Go(func() {
			assert.NoError(t, s.Add(1, "a", func() io.Reader { sent.Add(1); return archive(program, last)() }))
		})
	}
	runs.Wait()
	require.EqualValues(t, 1, sent.Load())
	info, err := os.Stat(s.Find(1, "a") + "/opt/program")
	require.NoError(t, err)
	require.Equal(t, "-rwxr-xr-x", info.Mode().String())
	require.Empty(t, s.Find(2, "a"))
}

func TestABadArchiveLeavesNothing(t *testing.T) {
	outside := t.TempDir()
	for name, headers := range map[string][]tar.Header{
		"cut short":         {program},
		"too large":         {{Name: "root/big", Size: 3 << 30}},
		"a path upwards":    {{Name: "root/../x"}, last},
		"through a symlink": {{Name: "root/l", Typeflag: tar.TypeSymlink, Linkname: outside}, {Name: "root/l/x"}, last},
		"a link as root":    {{Name: "root", Typeflag: tar.TypeSymlink, Linkname: outside}, last},
		"a device":          {{Name: "root/d", Typeflag: tar.TypeChar}, last},
	} {
		s := New(t.TempDir(), nil)
		require.Error(t, s.Add(1, "a", archive(headers...)), name)
		left, _ := filepath.Glob(s.dir + "/*/*")
		escaped, _ := filepath.Glob(outside + "/*")
		require.Empty(t, append(left, escaped...), name)
	}
}

func TestTheOldestCopyThatIsNotInUseMakesRoom(t *testing.T) {
	var used string
	s := New(t.TempDir(), func(path string) bool { return path == used })
	for i := range maxCopies {
		require.NoError(t, s.Add(1, fmt.Sprint(i), archive(last)))
	}
	require.ErrorIs(t, s.Add(1, "new", archive(last)), ErrTooMany)
	used = s.Find(1, "0")
	for i := range 3 {
		require.NoError(t, os.Chtimes(filepath.Dir(s.Find(1, fmt.Sprint(i))), time.Time{}, time.Now().Add(time.Duration(i-9)*time.Hour)))
	}
	require.NoError(t, s.Add(1, "new", archive(last)))
	require.NotEmpty(t, s.Find(1, "0"))
	require.Empty(t, s.Find(1, "1"))
	require.NotEmpty(t, s.Find(1, "2"))
}
