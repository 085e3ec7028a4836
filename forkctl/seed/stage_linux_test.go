package seed

import (
	"bytes"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"bulkhead/internal/testhost"
)

func TestOnlyChangesFollowTheStagedCopy(t *testing.T) {
	defer func(was time.Duration) { settleTime = was }(settleTime)
	for _, settleTime = range []time.Duration{0, time.Hour} {
		src, dst, staging := t.TempDir(), t.TempDir(), t.TempDir()
		testhost.Shell(t, src, `for name in same patched zeroed shrunk grown gone to-folder same-time; do head -c 2M /dev/urandom >$name; done
			truncate -s 32M sparse; echo canary >lifted; sleep 0.02`)
		var stream bytes.Buffer
		w := NewWriter(&stream)
		lifted, err := os.Stat(src + "/lifted")
		require.NoError(t, err)
		w.Substitute(lifted, []byte("other\n"))
		require.NoError(t, w.Stage(func() error { return w.Folder(t.Context(), src) }))
		require.NoError(t, w.Sync())
		ahead := stream.Len()

		testhost.Shell(t, src, `put() { printf x | dd of=$1 bs=1 seek=$2 conv=notrunc status=none; }
			put patched 1M; put sparse 20M; touch -r same-time time; put same-time 5; put same-time 6; touch -r time same-time
			fallocate -p -o 0 -l 1M zeroed; truncate -s 300000 shrunk; echo more >>grown; rm gone to-folder; mkdir to-folder; chmod 600 same; echo new >new`)
		require.NoError(t, w.Folder(t.Context(), src))
		require.NoError(t, w.Close())
		require.Less(t, stream.Len()-ahead, 9*chunkSize)
		require.NotContains(t, stream.String(), "canary")

		root, err := os.OpenRoot(dst)
		require.NoError(t, err)
		defer root.Close()
		synced := false
		_, err = Unpack(t.Context(), &stream, Target{
			Repo: root, Staging: func() (*os.File, error) { return os.Open(staging) }, Synced: func() error { synced = true; return nil },
		})
		require.NoError(t, err)
		require.True(t, synced)
		const metadata = `find . -printf '%p %y %m %T@\n' | sort`
		require.Equal(t, testhost.Shell(t, src, metadata), testhost.Shell(t, dst, metadata))
		differences, _ := exec.Command("diff", "-rq", "-x", "lifted", src, dst).CombinedOutput()
		require.Empty(t, string(differences))
	}
}

func TestASettledFileIsNotReadAgain(t *testing.T) {
	file, err := os.CreateTemp(t.TempDir(), "")
	require.NoError(t, err)
	defer file.Close()
	_, err = file.WriteString("content")
	require.NoError(t, err)
	info, err := file.Stat()
	require.NoError(t, err)
	for age, want := range map[time.Duration]int{time.Hour: 1, time.Second: 2} {
		c, reads := node{file: file, info: info}.content(), 0
		state, read := &fileState{info, time.Now().Add(-age)}, c.readAt
		c.state = func() *fileState { return state }
		c.readAt = func(data []byte, offset int64) error { reads++; return read(data, offset) }
		w := NewWriter(&bytes.Buffer{})
		send := func() error { return w.entry(t.Context(), "", entry{Type: typeFile, Size: info.Size()}, c, nil) }
		require.NoError(t, w.Stage(send))
		require.NoError(t, send())
		require.Equal(t, want, reads, age)
	}
}
