package testhost

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/require"
)

// BusyboxImage is the name of the image that Dockerd preloads and BusyboxTar holds.
const BusyboxImage = "busybox:latest"

// BusyboxTar writes BusyboxImage in the format of `docker save`, for `docker load`,
// and returns the file's path. It is made from the distribution's busybox-static,
// and has the same id each time.
func BusyboxTar(t testing.TB) string {
	t.Helper()
	layer := busyboxLayer(t)
	config := mustJSON(t, ocispec.Image{
		Platform: ocispec.Platform{OS: "linux", Architecture: runtime.GOARCH},
		Config:   ocispec.ImageConfig{Cmd: []string{"sh"}, Env: []string{"PATH=/usr/local/bin:/usr/bin:/bin"}},
		RootFS:   ocispec.RootFS{Type: "layers", DiffIDs: []digest.Digest{digest.FromBytes(layer)}},
		History:  []ocispec.History{{CreatedBy: "busybox-static"}},
	})
	manifest := mustJSON(t, []struct {
		Config           string
		RepoTags, Layers []string
	}{{"config.json", []string{BusyboxImage}, []string{"layer.tar"}}})

	path := filepath.Join(t.TempDir(), "busybox.tar")
	image := archive(t, []entry{
		file("config.json", 0o644, config), file("layer.tar", 0o644, layer), file("manifest.json", 0o644, manifest),
	})
	require.NoError(t, os.WriteFile(path, image, 0o644))
	return path
}

func busyboxLayer(t testing.TB) []byte {
	t.Helper()
	busybox := Tool(t, "busybox")
	program, err := os.ReadFile(busybox)
	require.NoError(t, err)
	applets, err := exec.Command(busybox, "--list").Output()
	require.NoError(t, err)

	entries := []entry{
		folder("bin", 0o755), folder("etc", 0o755), folder("root", 0o700), folder("tmp", 0o1777),
		file("bin/busybox", 0o755, program),
		file("etc/passwd", 0o644, []byte("root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n")),
		file("etc/group", 0o644, []byte("root:x:0:\nnobody:x:65534:\n")),
	}
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			entries = append(entries, entry{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + applet, Linkname: "busybox"}})
		}
	}
	return archive(t, entries)
}

type entry struct {
	tar.Header
	data []byte
}

func file(name string, mode int64, data []byte) entry {
	return entry{tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: mode, Size: int64(len(data))}, data}
}

func folder(name string, mode int64) entry {
	return entry{Header: tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: mode}}
}

func archive(t testing.TB, entries []entry) []byte {
	t.Helper()
	var buf bytes.Buffer
	w := tar.NewWriter(&buf)
	for _, e := range entries {
		require.NoError(t, w.WriteHeader(&e.Header))
		_, err := w.Write(e.data)
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	return buf.Bytes()
}

func mustJSON(t testing.TB, v any) []byte {
	t.Helper()
	data, err := json.Marshal(v)
	require.NoError(t, err)
	return data
}
