package seed

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/moby/moby/client"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"bulkhead/internal/testhost"
)

func TestMain(m *testing.M) { testhost.Main(m) }

func pack(t testing.TB, dir string) (stream []byte, warnings []string) {
	t.Helper()
	var buf bytes.Buffer
	w := NewWriter(&buf)
	require.NoError(t, w.Folder(t.Context(), dir))
	require.NoError(t, w.Close())
	return buf.Bytes(), w.Warnings()
}

var errNoDocker = errors.New("this test has no Docker")

func unpack(t testing.TB, stream []byte, dir string) ([]string, error) {
	t.Helper()
	root, err := os.OpenRoot(dir)
	require.NoError(t, err)
	defer root.Close()
	return Unpack(t.Context(), bytes.NewReader(stream), Target{
		Repo:   root,
		Docker: func(context.Context) (*client.Client, error) { return nil, errNoDocker },
	})
}

const listing = `find . -printf '%p %y %m %U:%G %T@ %n %l\n' | sort; find . -type f -exec sha256sum {} + | sort`

func TestFolderArrivesAsItWas(t *testing.T) {
	src, dst := t.TempDir(), t.TempDir()
	large := make([]byte, 3*chunkSize+17)
	_, _ = rand.Read(large)
	require.NoError(t, os.WriteFile(filepath.Join(src, "large"), large, 0o644))
	testhost.Shell(t, src, `
		mkdir -p 'a dir/deep/er' closed sticky z; : >empty; echo one >'a dir/deep/file'; echo two >closed/file
		echo latin1 >$'caf\xe9'; echo line >$'new\nline'; mkfifo pipe
		echo x >setuid; chown 999:70 setuid; chmod 6751 setuid
		ln 'a dir/deep/file' z/hard; ln -s ../empty z/soft; ln -s nowhere dangling; ln -P dangling z/hard-to-soft
		chown -h 65535:1 z/soft; chown -R 999:999 closed; chmod 500 closed; chmod 1777 sticky
		touch -h -d '2001-02-03 04:05:06.789' z/soft 'a dir' empty; touch -d 1960-01-01 large
		chown 1000:1001 .; chmod 2750 .`)
	stream, packWarnings := pack(t, src)
	warnings, err := unpack(t, stream, dst)
	require.NoError(t, err)
	if diff := cmp.Diff(testhost.Shell(t, src, listing), testhost.Shell(t, dst, listing)); diff != "" {
		t.Error(diff)
	}
	if warnings = append(warnings, packWarnings...); len(warnings) > 0 {
		t.Errorf("warnings: %q", warnings)
	}
}

func TestHolesDoNotTravel(t *testing.T) {
	src, dst := t.TempDir(), t.TempDir()
	testhost.Shell(t, src, `truncate -s 1T disk all-hole; printf middle | dd of=disk bs=1 seek=500G conv=notrunc status=none`)
	stream, _ := pack(t, src)
	if len(stream) > 1<<20 {
		t.Errorf("the stream has %d bytes", len(stream))
	}
	_, err := unpack(t, stream, dst)
	require.NoError(t, err)
	got := testhost.Shell(t, dst, `stat -c %s disk all-hole; dd if=disk bs=1 skip=500G count=6 status=none; [ "$(du -sk . | cut -f1)" -lt 1024 ]`)
	if want := "1099511627776\n1099511627776\nmiddle"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestWarnsOfWhatItChanges(t *testing.T) {
	src, dst := t.TempDir(), t.TempDir()
	require.NoError(t, unix.Mknod(filepath.Join(src, "socket"), unix.S_IFSOCK|0o600, 0))
	testhost.Shell(t, src, `mknod null c 1 3; touch big-user big-group; chown 65536:5 big-user; chown 5:1000000 big-group; ln -s ../up out`)
	stream, warnings := pack(t, src)
	more, err := unpack(t, stream, dst)
	require.NoError(t, err)
	want := []string{
		`device nodes and sockets were left out: "null" and 1 more`,
		`symlinks that leave the folder were copied as links, without what they point to: "out"`,
		`a repo has ids up to 65535, so larger owners and groups became 7111: "big-group" and 1 more`,
	}
	if diff := cmp.Diff(want, append(warnings, more...)); diff != "" {
		t.Error(diff)
	}
	if got, want := testhost.Shell(t, dst, `stat -c '%n %u:%g' *`), "big-group 5:7111\nbig-user 7111:5\nout 0:0\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestUnreadableFileIsNamed(t *testing.T) {
	src := t.TempDir()
	testhost.Shell(t, src, `chmod 755 . ..; mkdir db; echo x >db/open; echo x >db/closed; chmod 600 db/closed`)
	asNobody := func() error {
		require.NoError(t, unix.Setresuid(-1, 65534, -1))
		defer func() { require.NoError(t, unix.Setresuid(-1, 0, -1)) }()
		return errors.Join(CheckFolder(t.Context(), src), NewWriter(new(bytes.Buffer)).Folder(t.Context(), src))
	}
	err := asNobody()
	if !errors.Is(err, fs.ErrPermission) || strings.Count(err.Error(), filepath.Join(src, "db/closed")) != 2 {
		t.Errorf("got %v, want both calls to name db/closed", err)
	}
	testhost.Shell(t, src, `chmod 644 db/closed`)
	require.NoError(t, asNobody())
}

func TestEveryCutIsAnError(t *testing.T) {
	src := t.TempDir()
	testhost.Shell(t, src, `mkdir d; echo data >d/f; ln -s d/f l`)
	stream, _ := pack(t, src)
	for size := range stream {
		if _, err := unpack(t, stream[:size], t.TempDir()); !errors.Is(err, ErrCutShort) {
			t.Fatalf("%d of %d bytes: got %v", size, len(stream), err)
		}
	}
	_, err := unpack(t, stream, t.TempDir())
	require.NoError(t, err)
}

type rawFrame struct {
	kind    frameKind
	payload string
}

// craft writes a root and then entries or raw frames, with none of Folder's care.
func craft(t testing.TB, frames ...any) []byte {
	t.Helper()
	var buf bytes.Buffer
	w := NewWriter(&buf)
	for _, frame := range append([]any{named(typeFolder, ".", "")}, frames...) {
		if raw, ok := frame.(rawFrame); ok {
			require.NoError(t, w.frame(raw.kind, []byte(raw.payload)))
		} else {
			require.NoError(t, w.jsonFrame(frameEntry, frame))
		}
	}
	require.NoError(t, w.Close())
	return buf.Bytes()
}

func named(kind entryType, path, target string) entry {
	return entry{Type: kind, Path: []byte(path), Target: []byte(target), Mode: 0o777, UID: 1, GID: 1, Size: 4}
}

func badStreams(t testing.TB, outside string) map[string][]byte {
	t.Helper()
	canary, file := filepath.Join(outside, "canary"), named(typeFile, "f", "")
	extent := func(offset byte, data string) rawFrame {
		return rawFrame{frameExtent, fmt.Sprintf("\x00\x00\x00\x00\x00\x00\x00%c%s", offset, data)}
	}
	return map[string][]byte{
		"parent path":           craft(t, named(typeFile, "../outside/new", "")),
		"parent as name":        craft(t, named(typeFolder, "..", "")),
		"absolute path":         craft(t, named(typeFile, outside+"/new", "")),
		"through a symlink":     craft(t, named(typeSymlink, "l", outside), named(typeFile, "l/new", "")),
		"file over a symlink":   craft(t, named(typeSymlink, "l", canary), named(typeFile, "l", "")),
		"folder over a symlink": craft(t, named(typeSymlink, "l", outside), named(typeFolder, "l", "")),
		"hard link up":          craft(t, named(typeHardLink, "h", "../outside/canary")),
		"hard link by symlink":  craft(t, named(typeSymlink, "l", outside), named(typeHardLink, "h", "l/canary")),
		"second root":           craft(t, named(typeFolder, ".", "")),
		"same name twice":       craft(t, file, file),
		"trusted attribute":     craft(t, entry{Type: typeFile, Path: []byte("f"), Xattrs: []xattr{{[]byte("trusted.a"), nil}}}),
		"device":                craft(t, named("device", "null", "")),
		"long path":             craft(t, named(typeFile, strings.Repeat("a/", maxPath)+"f", "")),
		"extent past the end":   craft(t, file, extent(2, "abc")),
		"extent repeated":       craft(t, file, extent(0, "ab"), extent(0, "ab")),
		"extent far away":       craft(t, file, rawFrame{frameExtent, "\xff\xff\xff\xff\xff\xff\xff\xffa"}),
		"extent of a symlink":   craft(t, named(typeSymlink, "l", canary), extent(0, "a")),
		"unknown frame":         craft(t, rawFrame{'?', ""}),
		"huge frame":            []byte(magic + "E\xff\xff\xff\xff"),
		"no root":               []byte(magic + "Z\x00\x00\x00\x00"),
		"other version":         bytes.Replace(craft(t), []byte("seed 1"), []byte("seed 2"), 1),
	}
}

// beside makes a target and a neighbour, and a check that the neighbour is as it was.
func beside(t *testing.T) (dst, outside string, unchanged func()) {
	t.Helper()
	top := t.TempDir()
	dst, outside = filepath.Join(top, "repo"), filepath.Join(top, "outside")
	before := testhost.Shell(t, top, `mkdir repo outside; cd outside; echo safe >canary; `+listing)
	return dst, outside, func() {
		t.Helper()
		if diff := cmp.Diff(before, testhost.Shell(t, outside, listing)); diff != "" {
			t.Errorf("files outside the target changed:\n%s", diff)
		}
	}
}

func TestBadStreamsAreRefused(t *testing.T) {
	for name := range badStreams(t, "/") {
		t.Run(name, func(t *testing.T) {
			dst, outside, unchanged := beside(t)
			if _, err := unpack(t, badStreams(t, outside)[name], dst); err == nil {
				t.Error("it was accepted")
			}
			unchanged()
		})
	}
	t.Run("control: a symlink's attributes stay on the link", func(t *testing.T) {
		dst, outside, unchanged := beside(t)
		_, err := unpack(t, craft(t, named(typeSymlink, "l", outside+"/canary"), named(typeHardLink, "h", "l"), named(typeFile, "f", "")), dst)
		require.NoError(t, err)
		unchanged()
	})
}

func TestVolumeNameCannotBeAPath(t *testing.T) {
	root, err := os.OpenRoot(t.TempDir())
	require.NoError(t, err)
	defer root.Close()
	_, err = Unpack(t.Context(), bytes.NewReader(craft(t, rawFrame{frameVolume, `{"Name":"../x"}`})), Target{
		Repo: root, Docker: func(context.Context) (*client.Client, error) { return new(client.Client), nil },
	})
	if !errors.Is(err, ErrMalformed) {
		t.Errorf("got %v", err)
	}
}

func TestDockersRefusalOfImagesIsAnError(t *testing.T) {
	docker, err := client.New(client.WithHost("unix://" + testhost.Dockerd(t)))
	require.NoError(t, err)
	defer docker.Close()
	image, err := os.ReadFile(testhost.BusyboxTar(t))
	require.NoError(t, err)
	load := func(saved []byte) error {
		var buf bytes.Buffer
		w := NewWriter(&buf)
		require.NoError(t, errors.Join(w.Folder(t.Context(), t.TempDir()), w.Images(bytes.NewReader(saved), nil), w.Close()))
		root, err := os.OpenRoot(t.TempDir())
		require.NoError(t, err)
		defer root.Close()
		_, err = Unpack(t.Context(), &buf, Target{Repo: root, Docker: func(context.Context) (*client.Client, error) { return docker, nil }})
		return err
	}
	require.NoError(t, load(image))
	if load(image[:len(image)/2]) == nil || load(bytes.Repeat([]byte("junk"), 1<<20)) == nil {
		t.Error("a broken image archive was accepted")
	}
}

func changeTime(t *testing.T, name string) unix.Timespec {
	var st unix.Stat_t
	require.NoError(t, unix.Lstat(name, &st))
	return st.Ctim
}

func TestACLsAndCapabilitiesArriveAndTheRestIsNamed(t *testing.T) {
	src, dst := t.TempDir(), t.TempDir()
	testhost.Shell(t, src, `mkdir shared; echo x | tee shared/older server far; chown 5:6 server`)
	bindService := "\x01\x00\x00\x02\x00\x04" + strings.Repeat("\x00", 14)
	kept := map[string]map[string]string{
		"shared": {aclPrefix + "access": testhost.ACL(33), aclPrefix + "default": testhost.ACL(34)}, "shared/older": {},
		"server": {capabilities: bindService, "user.\xff": "\x00tag"}, "far": {aclPrefix + "access": testhost.ACL(100_000)},
	}
	for name, xattrs := range kept {
		for key, value := range xattrs {
			require.NoError(t, unix.Setxattr(filepath.Join(src, name), key, []byte(value), 0))
		}
	}
	require.NoError(t, unix.Setxattr(src+"/shared", "trusted.overlay.opaque", []byte("y"), 0))
	stream, warnings := pack(t, src)
	more, err := unpack(t, stream, dst)
	require.NoError(t, err)
	for name, want := range kept {
		file, err := os.Open(filepath.Join(dst, name))
		require.NoError(t, err)
		xattrs, err := readXattrs(file)
		require.NoError(t, errors.Join(err, file.Close()))
		got := map[string]string{}
		for _, x := range xattrs {
			got[string(x.Name)] = string(x.Value)
		}
		delete(got, "security.selinux")
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
	if diff := cmp.Diff(testhost.Shell(t, src, listing), testhost.Shell(t, dst, listing)) + cmp.Diff([]string{
		`the extended attribute "trusted.overlay.opaque" was left out: "shared"`,
		`a repo has ids up to 65535, so ACL entries for larger ones apply to nobody: "far"`,
	}, append(warnings, more...)); diff != "" {
		t.Error(diff)
	}
}

func TestAVolumesACLsAreKeptOrSaidToBeLost(t *testing.T) {
	src := t.TempDir()
	testhost.Shell(t, src, `mkdir _data; touch _data/file`)
	require.NoError(t, unix.Setxattr(src+"/_data/file", aclPrefix+"access", []byte(testhost.ACL(33)), 0))
	archive := testhost.Shell(t, src, "tar -c _data")
	atHand, err := os.OpenRoot(src + "/_data")
	require.NoError(t, err)
	defer atHand.Close()
	for _, folder := range []*os.Root{atHand, nil} {
		var stream bytes.Buffer
		w := NewWriter(&stream)
		require.NoError(t, errors.Join(w.Volume(t.Context(), Volume{Name: "data"}, strings.NewReader(archive), folder), w.Close()))
		kept := strings.Contains(stream.String(), base64.StdEncoding.EncodeToString([]byte(testhost.ACL(33))))
		if warned := strings.Contains(fmt.Sprint(w.Warnings()), "no ACLs"); kept != (folder != nil) || warned == kept {
			t.Errorf("with the folder %v: kept %v, warnings %q", folder, kept, w.Warnings())
		}
	}
}
