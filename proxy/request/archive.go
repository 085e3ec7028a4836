package request

import (
	"archive/tar"
	"bufio"
	"errors"
	"io"

	"github.com/klauspost/compress/zstd"
	"github.com/moby/go-archive/compression"

	"bulkhead/proxy/refusal"
)

// Archive writes an uncompressed tar afresh. Some daemons decompress an upload with a program
// from the container's own files (CVE-2026-41567), so they must never get a compressed one.
type Archive struct {
	*tar.Writer
	begun  bool
	buffer []byte
}

// NewArchive returns an empty archive. Until its Close, a daemon cannot take it for complete.
func NewArchive(w io.Writer) *Archive {
	return &Archive{Writer: tar.NewWriter(&plainStart{Writer: w}), buffer: make([]byte, 32<<10)}
}

// plainStart checks the first bytes that are written, because a PAX header or a long name makes a tar begin with
// something other than its first entry's name.
type plainStart struct {
	io.Writer
	checked bool
}

func (w *plainStart) Write(block []byte) (int, error) {
	if !w.checked && compression.Detect(block) != compression.None {
		return 0, refusal.Malformed("the name of the archive's first entry could pass for a compressed stream").WithHint("rename it")
	}
	w.checked = w.checked || len(block) > 0
	return w.Writer.Write(block)
}

// decompress bounds the memory that an upload can ask for.
func decompress(upload io.Reader) (io.ReadCloser, error) {
	const magicSize, maxWindow = 10, 8 << 20
	buffered := bufio.NewReader(upload)
	start, _ := buffered.Peek(magicSize) // A broken upload fails at its next read.
	switch compression.Detect(start) {
	case compression.None:
		return io.NopCloser(buffered), nil
	case compression.Xz:
		return nil, errors.New("xz is not supported")
	case compression.Zstd:
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderMaxWindow(maxWindow), zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	default:
		return compression.DecompressStream(buffered)
	}
}

// Add writes an entry.
func (a *Archive) Add(header *tar.Header, content io.Reader) error {
	// A tar begins with its first name, which must not pass for a compression's magic number.
	if !a.begun && compression.Detect([]byte(header.Name+"\x00\x00\x00\x00\x00\x00\x00\x00")) != compression.None {
		header.Name = "./" + header.Name
	}
	a.begun = true
	if header.Typeflag == tar.TypeGNUSparse {
		header.Typeflag = tar.TypeReg
	}
	header.Format = tar.FormatPAX
	if err := a.WriteHeader(header); err != nil {
		return err
	}
	_, err := io.CopyBuffer(a, content, a.buffer)
	return err
}

// EachEntry calls visit for each entry of a tar, which may be compressed.
func EachEntry(upload io.Reader, visit func(*tar.Header, io.Reader) error) error {
	plain, err := decompress(upload)
	if err != nil {
		return refusal.Malformed("the upload cannot be decompressed: %v", err).WithHint("send a plain or gzip tar")
	}
	defer plain.Close()
	for entries := tar.NewReader(plain); ; {
		header, err := entries.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return refusal.Malformed("the upload is not a whole tar archive: %v", err)
		case header.Typeflag == tar.TypeXGlobalHeader:
			continue
		}
		if err := visit(header, entries); err != nil {
			return err
		}
	}
}

// RewriteArchive copies a tar entry by entry.
func RewriteArchive(w io.Writer, upload io.Reader) error {
	archive := NewArchive(w)
	if err := EachEntry(upload, archive.Add); err != nil {
		return err
	}
	return archive.Close()
}

// RewriteArchiveWithoutSetID is for a daemon that could unpack to the host. It refuses a file that would gain privileges there.
func RewriteArchiveWithoutSetID(w io.Writer, upload io.Reader) error {
	const setID = 0o6000
	archive := NewArchive(w)
	err := EachEntry(upload, func(header *tar.Header, content io.Reader) error {
		if _, capable := header.PAXRecords["SCHILY.xattr.security.capability"]; capable || header.Typeflag != tar.TypeDir && header.Mode&setID != 0 {
			return refusal.Forbidden("setuid-copy", "%q is setuid or setgid or has capabilities, and this repo can write to the host", header.Name).
				WithHint("remove them with chmod ug-s or setcap -r, or build the file into an image")
		}
		return archive.Add(header, content)
	})
	if err != nil {
		return err
	}
	return archive.Close()
}
