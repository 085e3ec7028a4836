package githistory

import (
	"bytes"
	"compress/zlib"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func git(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "git", append([]string{"-C", dir, "-c", "user.name=x", "-c", "user.email=x@example.com"}, args...)...)
	cmd.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_SYSTEM=/dev/null")
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return string(out)
}

// history returns the blobs in a checkout's object files, by the hash of their content.
func history(t *testing.T, dir string) map[[sha256.Size]byte]Blob {
	t.Helper()
	blobs := map[[sha256.Size]byte]Blob{}
	require.NoError(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !IsObjectFile(path) {
			return err
		}
		file, err := os.Open(path)
		require.NoError(t, err)
		defer file.Close()
		unread, err := Scan(t.Context(), file, func(blob Blob) error {
			blobs[sha256.Sum256(blob.Content)] = Blob{ID: blob.ID, Name: blob.Name}
			return nil
		})
		require.Zero(t, unread)
		return err
	}))
	return blobs
}

func TestReadsWhatGitWrote(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		dir := t.TempDir()
		git(t, dir, "init", "--object-format="+format)
		require.NoError(t, os.MkdirAll(dir+"/app/config", 0o700))
		require.NoError(t, os.WriteFile(dir+"/picture", []byte("a\x00b"), 0o600))
		var versions [][]byte
		var content []byte
		for version := range 6 {
			for line := range 4000 {
				content = fmt.Appendf(content, "line %d of %d\n", line, version)
			}
			versions = append(versions, fmt.Appendf(nil, "TOKEN=%d\n%s", version, content))
			require.NoError(t, os.WriteFile(dir+"/app/config/.env", versions[version], 0o600))
			git(t, dir, "add", ".")
			git(t, dir, "commit", "-m", "a message")
		}
		for _, byOffset := range []string{"loose", "true", "false"} {
			if byOffset != "loose" {
				git(t, dir, "-c", "repack.useDeltaBaseOffset="+byOffset, "repack", "-adf")
				require.Regexp(t, `(?m)^[1-9a-f]`, git(t, dir, "cat-file", "--batch-all-objects", "--batch-check=%(deltabase)"), "the pack has no delta")
			}
			blobs := history(t, dir)
			require.Len(t, blobs, 2*len(versions), "each version and its commit")
			for _, version := range versions {
				blob, found := blobs[sha256.Sum256(version)]
				require.True(t, found)
				if byOffset != "loose" {
					require.Equal(t, "app/config/.env", blob.Name)
					require.Equal(t, string(version), git(t, dir, "cat-file", "blob", blob.ID))
				}
			}
		}
	}
}

func deflate(content []byte) []byte {
	var out bytes.Buffer
	w, _ := zlib.NewWriterLevel(&out, zlib.BestSpeed)
	_, _ = w.Write(content)
	_ = w.Close()
	return out.Bytes()
}

func packEntry(kind byte, base, content []byte) []byte {
	header := binary.AppendUvarint([]byte{0x80 | kind<<4 | byte(len(content)&15)}, uint64(len(content)>>4))
	return append(append(header, base...), deflate(content)...)
}

func packOf(count uint32, entries ...[]byte) []byte {
	return append(append(binary.BigEndian.AppendUint32([]byte("PACK\x00\x00\x00\x02"), count), bytes.Join(entries, nil)...), make([]byte, 20)...)
}

func deltaOf(baseSize, size int, instructions string) []byte {
	return append(binary.AppendUvarint(binary.AppendUvarint(nil, uint64(baseSize)), uint64(size)), instructions...)
}

func TestReportsWhatItCannotRead(t *testing.T) {
	hello := packEntry(blobType, nil, []byte("hello"))
	back := []byte{byte(len(hello))}
	for name, c := range map[string]struct {
		file    []byte
		visited string
		unread  Unread
	}{
		"a sound delta":         {packOf(2, hello, packEntry(ofsDelta, back, deltaOf(5, 6, "\x90\x05\x01!"))), "hello hello! ", Unread{}},
		"a copy out of bounds":  {packOf(2, hello, packEntry(ofsDelta, back, deltaOf(5, 6, "\x90\x06"))), "hello ", Unread{1, errDamaged.Error()}},
		"a terabyte's delta":    {packOf(2, hello, packEntry(ofsDelta, back, deltaOf(5, 1<<40, "\x90\x05"))), "hello ", Unread{1, errTooLarge.Error()}},
		"a delta of itself":     {packOf(2, hello, packEntry(ofsDelta, []byte{0}, deltaOf(5, 5, "\x90\x05"))), "hello ", Unread{1, errDamaged.Error()}},
		"a base elsewhere":      {packOf(2, packEntry(refDelta, make([]byte, 20), deltaOf(5, 5, "\x90\x05")), hello), "hello ", Unread{1, errNoBase.Error()}},
		"a count that is a lie": {packOf(1<<30, hello), "hello ", Unread{1<<30 - 1, errDamaged.Error()}},
		"a pack cut short":      {packOf(2, hello, hello)[:12+len(hello)+6], "hello ", Unread{1, errDamaged.Error()}},
		"a loose object":        {deflate([]byte("blob 5\x00hello")), "hello ", Unread{}},
		"a loose size's lie":    {deflate([]byte("blob 999999999999\x00hello")), "", Unread{1, errDamaged.Error()}},
		"an empty file":         {nil, "", Unread{1, errDamaged.Error()}},
	} {
		visited := ""
		unread, err := scan(t.Context(), bytes.NewReader(c.file), int64(len(c.file)), func(blob Blob) error { visited += string(blob.Content) + " "; return nil })
		require.NoError(t, err, name)
		require.Equal(t, c.visited, visited, name)
		require.Equal(t, c.unread, unread, name)
	}
}

func TestStopsAChainThatExpandsTooFar(t *testing.T) {
	const deltas = 100
	entries := [][]byte{packEntry(blobType, nil, make([]byte, 1<<16))}
	for size := 1 << 16; len(entries) <= deltas; size = maxWhole {
		distance := len(entries[len(entries)-1])
		base := []byte{byte(distance & 0x7f)}
		if distance >= 0x80 {
			base = []byte{0x80 | byte(distance>>7-1), base[0]}
		}
		entries = append(entries, packEntry(ofsDelta, base, deltaOf(size, maxWhole, strings.Repeat("\x80", maxWhole>>16))))
	}
	file := packOf(deltas+1, entries...)
	unread, err := scan(t.Context(), bytes.NewReader(file), int64(len(file)), func(Blob) error { return nil })
	require.NoError(t, err)
	require.Equal(t, errBudget.Error(), unread.Reason)
	require.InDelta(t, deltas-baseBudget/maxWhole, unread.Objects, 2)
}

func TestLargeTextComesInOverlappingPieces(t *testing.T) {
	content := bytes.Repeat([]byte("filler\n"), (maxWhole+overlap)/7)
	copy(content[maxWhole-3:], "ACROSS")
	copy(content[len(content)-4:], "LAST")
	for _, file := range [][]byte{packOf(1, packEntry(blobType, nil, content)), deflate(append(fmt.Appendf(nil, "blob %d\x00", len(content)), content...))} {
		var across, last bool
		unread, err := scan(t.Context(), bytes.NewReader(file), int64(len(file)), func(blob Blob) error {
			require.LessOrEqual(t, len(blob.Content), maxWhole)
			across, last = across || bytes.Contains(blob.Content, []byte("ACROSS")), bytes.HasSuffix(blob.Content, []byte("LAST"))
			return nil
		})
		require.NoError(t, err)
		require.Zero(t, unread)
		require.True(t, across && last)
	}
}

func TestEndsWithItsContextOrItsVisitor(t *testing.T) {
	hello := packEntry(blobType, nil, []byte("hello"))
	file, refused, visits := packOf(2, hello, hello), errors.New("refused"), 0
	_, err := scan(t.Context(), bytes.NewReader(file), int64(len(file)), func(Blob) error { visits++; return refused })
	require.ErrorIs(t, err, refused)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = scan(ctx, bytes.NewReader(file), int64(len(file)), func(Blob) error { visits++; return nil })
	require.ErrorIs(t, err, context.Canceled)
	require.Equal(t, 1, visits)
}

// Every entry of a pack is visited or reported, whatever its delta says.
func FuzzDelta(f *testing.F) {
	f.Add(deltaOf(5, 6, "\x90\x05\x01!"))
	f.Fuzz(func(t *testing.T, delta []byte) {
		hello := packEntry(blobType, nil, []byte("hello"))
		file, visits := packOf(2, hello, packEntry(ofsDelta, []byte{byte(len(hello))}, delta)), 0
		unread, err := scan(t.Context(), bytes.NewReader(file), int64(len(file)), func(Blob) error { visits++; return nil })
		require.NoError(t, err)
		if result, err := applyDelta([]byte("hello"), delta); err != nil || isText(result) {
			require.Equal(t, 2, visits+unread.Objects)
		}
	})
}
