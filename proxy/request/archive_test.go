package request

import (
	"archive/tar"
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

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
