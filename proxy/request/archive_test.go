package request

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"path"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/zstd"
	"github.com/moby/go-archive/compression"

	"bulkhead/proxy/body"
)

func TestAnArchiveNeverBeginsLikeACompressedStream(t *testing.T) {
	for name, refused := range map[string]bool{"./P*M\x18\x01\x01\x01\x01/x": true, "./plain/x": false} {
		err := NewArchive(io.Discard).Add(&tar.Header{Name: name, PAXRecords: map[string]string{"comment": "x"}}, strings.NewReader(""))
		if (err != nil) != refused {
			t.Errorf("%q: %v", name, err)
		}
	}
}

func TestAZstdWindowIsBounded(t *testing.T) {
	for window, refused := range map[int]bool{1 << 20: false, 64 << 20: true} {
		var upload bytes.Buffer
		packer, _ := zstd.NewWriter(&upload, zstd.WithWindowSize(window))
		_, _ = packer.Write(make([]byte, 1<<20)) // Zeros are an empty tar.
		packer.Close()
		if err := RewriteArchive(io.Discard, &upload); (err != nil) != refused {
			t.Errorf("a window of %d: %v", window, err)
		}
	}
}

func TestABodyOfManyValuesIsRefused(t *testing.T) {
	for count, refused := range map[int]bool{100: false, body.MaxMounts + 1: true, body.MaxTokens: true} {
		text := `{"HostConfig":{"Mounts":[{}` + strings.Repeat(",{}", count-1) + `]}}`
		if err := body.Decode([]byte(text), new(body.ContainerCreate), 41); (err != nil) != refused {
			t.Errorf("%d mounts: %v", count, err)
		}
	}
}

type entry struct {
	Name, Link, Content string
	Mode                int64
}

func entriesOf(archive []byte) (entries []entry, _ error) {
	err := EachEntry(bytes.NewReader(archive), func(header *tar.Header, content io.Reader) error {
		if header.Size > 1<<20 { // A sparse file can claim any size.
			return errors.New("too large to compare")
		}
		data, err := io.ReadAll(content)
		entries = append(entries, entry{path.Clean("/" + header.Name), header.Linkname, string(data), header.Mode})
		return err
	})
	return entries, err
}

// FuzzRewriteArchive checks that the daemon gets the same files, in what it cannot take for a compressed stream.
func FuzzRewriteArchive(f *testing.F) {
	f.Add("file", "", "text", int(tar.FormatUSTAR), []byte{})
	f.Add("BZh9", "target", "", int(tar.FormatGNU), make([]byte, 1024))
	f.Add(strings.Repeat("é", 80)+"/x", "", "text", int(tar.FormatPAX), []byte("rest"))
	f.Fuzz(func(t *testing.T, name, link, content string, format int, rest []byte) {
		// The first entry is made here, since a mutated header would nearly always fail its checksum.
		var upload, rewritten bytes.Buffer
		archive := tar.NewWriter(&upload)
		if archive.WriteHeader(&tar.Header{Name: name, Linkname: link, Size: int64(len(content)), Mode: 0o640, Format: tar.Format(format)}) == nil {
			_, _ = io.WriteString(archive, content) // A folder takes none.
			_ = archive.Flush()
		}
		upload.Write(rest)
		want, err := entriesOf(upload.Bytes())
		if err != nil || RewriteArchive(&rewritten, &upload) != nil {
			return
		}
		got, err := entriesOf(rewritten.Bytes())
		if diff := cmp.Diff(want, got); err != nil || diff != "" || compression.Detect(rewritten.Bytes()) != compression.None {
			t.Fatalf("%v, in an archive that begins %.20q\n%s", err, rewritten.Bytes(), diff)
		}
	})
}
