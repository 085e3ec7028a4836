package gitfetch

import (
	"archive/tar"
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"

	"bulkhead/forkctl/review"
	"bulkhead/internal/tree"
)

const (
	objectsDir = ".git/objects"
	maxObjects = 1_000_000
)

// Serve answers Fetch until its requests end, or ctx does.
func Serve(ctx context.Context, files *review.Files, guid string, standIns []string, from io.Reader, to io.Writer) error {
	// Through pipes, a client that has stalled cannot keep the files in use.
	requests, requestsIn := io.Pipe()
	answersOut, answers := io.Pipe()
	defer requests.Close()
	defer answers.Close()
	defer context.AfterFunc(ctx, func() { requests.Close(); answers.Close() })()
	go func() { _, err := io.Copy(requestsIn, from); requestsIn.CloseWithError(err) }()
	go func() { _, err := io.Copy(to, answersOut); answersOut.CloseWithError(err) }()

	m, err := describe(ctx, files)
	if err != nil {
		return err
	}
	m.GUID, m.StandIns = guid, standIns
	encoded, err := json.Marshal(m)
	if err != nil {
		return err
	}
	in, buffered := bufio.NewReaderSize(requests, 64<<10), bufio.NewWriterSize(answers, 64<<10)
	out := tar.NewWriter(buffered)
	if err := out.WriteHeader(&tar.Header{Name: "manifest", Size: int64(len(encoded))}); err != nil {
		return err
	}
	for _, err = out.Write(encoded); err == nil; {
		if in.Buffered() == 0 {
			if err := buffered.Flush(); err != nil {
				return err
			}
		}
		var line []byte
		if line, err = in.ReadSlice('\n'); errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = send(out, files, string(line[:len(line)-1]))
		}
	}
	return err
}

func describe(ctx context.Context, files *review.Files) (m manifest, _ error) {
	for _, c := range files.Changes {
		if !c.Hold.IsFinal() && c.Hold != review.Ignored && !c.IsPlainFolder() {
			m.Changed = append(m.Changed, review.Quote(c.Path))
		}
	}
	node, objects, err := files.After.Open(objectsDir)
	if objects == nil {
		return m, err
	}
	defer objects.Close()
	if !node.IsFolder() {
		return m, nil
	}
	err = tree.Walk(ctx, objects, func(e tree.Entry) error {
		if !e.IsFile() || !objectFile.MatchString(e.Path) {
			return nil
		}
		if len(m.NewObjects)+len(m.OldObjects) == maxObjects {
			return fmt.Errorf("%s has more than %d files: run `git gc` in the fork", objectsDir, maxObjects)
		}
		old, err := files.Before.Lstat(objectsDir + "/" + e.Path)
		if old.Exists() && old.Changed == e.Ctim.Nano() {
			m.OldObjects = append(m.OldObjects, e.Path)
		} else {
			m.NewObjects = append(m.NewObjects, e.Path)
		}
		return err
	})
	return m, err
}

func send(out *tar.Writer, files *review.Files, request string) error {
	from, quoted, _ := strings.Cut(request, " ")
	folder, unsafePath := files.After, review.Unquote(quoted)
	if side(from) == atStart {
		folder = files.Before
	}
	node, file, err := folder.Open(unsafePath)
	if err != nil {
		return err
	}
	defer file.Close()
	header := &tar.Header{Name: "file", Typeflag: tar.TypeDir, Mode: int64(node.Permissions())}
	switch {
	case node.Type() == "symlink":
		var target []byte
		target, err = folder.Content(unsafePath, node)
		header.Typeflag, header.Linkname = tar.TypeSymlink, string(target)
	case node.Type() != "file":
	case node.Size > maxFileSize && (!strings.HasPrefix(unsafePath, objectsDir+"/") || isSparse(file)):
		header.Typeflag = typeTooLarge
	default:
		header.Typeflag, header.Size = tar.TypeReg, node.Size
	}
	if err := errors.Join(err, out.WriteHeader(header)); err != nil || header.Size == 0 {
		return err
	}
	_, err = io.CopyN(out, file, header.Size)
	return err
}

// isSparse holds for a file that could be far larger than the fork. Git writes none.
func isSparse(file *os.File) bool {
	var stat syscall.Stat_t
	return syscall.Fstat(int(file.Fd()), &stat) != nil || stat.Blocks*512 < stat.Size/2
}
