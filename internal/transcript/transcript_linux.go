// Package transcript keeps the commands that were run in a repo.
//
// A command line may hold a password, so it has no place in the audit log. Nor
// can it be in the image, which a reset replaces. It is a line of a file of its
// own, sealed with a key that is derived from the image's.
package transcript

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"bulkhead/internal/durable"
)

const (
	version    = 1
	maxCommand = 16 << 10
	maxSize    = 32 << 20
	// A file grows past sureSize only while its disk has diskReserve free. That is
	// more than the audit log asks for, short of which every fork's calls are refused.
	sureSize    = 256 << 10
	diskReserve = 512 << 20
	// gapMark stands where commands were left out. It reads as a damaged line.
	gapMark = "\n-"
)

// Command is one command, as it was asked for.
type Command struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	// Kind is shell, exec, container or program, and In the container's name or image.
	Kind string `json:"kind"`
	In   string `json:"in,omitempty"`
	Line string `json:"line"`
}

// File is one transcript.
type File struct {
	Path string
	Key  []byte
	// KeepsNewest makes a full file drop its older half. Otherwise it takes no more.
	KeepsNewest bool
}

// At returns the transcript at a path. imageKey is nil for a repo that is not encrypted.
func At(path string, imageKey []byte) (File, error) {
	key, err := hkdf.Key(sha256.New, imageKey, nil, "bulkhead transcript "+filepath.Base(path), 32)
	return File{Path: path, Key: key}, err
}

func (f File) cipher() (cipher.AEAD, error) {
	block, err := aes.NewCipher(f.Key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// Append adds a command, unless the file has had its share of the disk.
func (f File) Append(command Command) error {
	command.Version, command.Time = version, time.Now().UTC()
	command.Line = escapeInvalid(command.Line)
	if over := len(command.Line) - maxCommand; over > 0 {
		command.Line = fmt.Sprintf("%s… (%d more bytes)", strings.ToValidUTF8(command.Line[:maxCommand], ""), over)
	}
	plain, err := json.Marshal(command)
	if err != nil {
		return err
	}
	sealer, err := f.cipher()
	if err != nil {
		return err
	}
	return f.write(func(file *os.File, size int64) error {
		if size >= sureSize && freeSpace(file) < diskReserve {
			return markGap(file, size)
		}
		// The line end comes first, so that a torn line does not take the next with it.
		_, err := file.Write(base64.StdEncoding.AppendEncode([]byte("\n"), sealer.Seal(nil, nil, plain, nil)))
		return err
	})
}

// MarkGap notes that a command was left out. It needs no key.
func (f File) MarkGap() error { return f.write(markGap) }

// writing keeps a command from going to a file that is being replaced.
var writing sync.Mutex

// write calls add unless the file is full.
func (f File) write(add func(file *os.File, size int64) error) (retErr error) {
	writing.Lock()
	defer writing.Unlock()
	if err := errors.Join(os.MkdirAll(filepath.Dir(f.Path), 0o700), f.dropOldest()); err != nil {
		return err
	}
	file, err := os.OpenFile(f.Path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { retErr = errors.Join(retErr, file.Close()) }()
	info, err := file.Stat()
	if err != nil || info.Size() >= maxSize {
		return err
	}
	return add(file, info.Size())
}

// dropOldest halves a full file that keeps the newest.
func (f File) dropOldest() error {
	if info, err := os.Stat(f.Path); !f.KeepsNewest || err != nil || info.Size() < maxSize {
		return nil //nolint:nilerr // Opening it reports the error.
	}
	content, err := os.ReadFile(f.Path)
	if err != nil {
		return err
	}
	// The gap's mark spoils the line that is cut.
	return durable.WriteFile(f.Path, append([]byte(gapMark), content[len(content)/2:]...), 0o600)
}

func freeSpace(file *os.File) uint64 {
	var disk unix.Statfs_t
	_ = unix.Fstatfs(int(file.Fd()), &disk) // An unknown disk counts as full.
	return disk.Bavail * uint64(disk.Bsize)
}

func markGap(file *os.File, size int64) error {
	last := make([]byte, len(gapMark))
	if _, err := file.ReadAt(last, max(0, size-int64(len(last)))); err != nil && !errors.Is(err, io.EOF) || string(last) == gapMark {
		return err
	}
	_, err := file.WriteString(gapMark)
	return err
}

// Read returns the commands, oldest first. They are not complete if the file is full or damaged.
func (f File) Read() (commands []Command, complete bool, _ error) {
	content, err := os.ReadFile(f.Path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, false, err
	}
	opener, err := f.cipher()
	if err != nil {
		return nil, false, err
	}
	complete = len(content) < maxSize
	for line := range bytes.FieldsSeq(content) {
		var command Command
		sealed, decodeErr := base64.StdEncoding.AppendDecode(nil, line)
		plain, openErr := opener.Open(nil, nil, sealed, nil)
		err := errors.Join(decodeErr, openErr, json.Unmarshal(plain, &command))
		if command.Version > version {
			return nil, false, fmt.Errorf("%s has version %d, and this Bulkhead reads version %d: upgrade Bulkhead", f.Path, command.Version, version)
		}
		if err != nil || command.Version != version {
			complete = false
			continue
		}
		commands = append(commands, command)
	}
	return commands, complete, nil
}

// escapeInvalid writes each byte that is not UTF-8 as <XX>. JSON would replace them all with one character.
func escapeInvalid(text string) string {
	var escaped strings.Builder
	for i, r := range text {
		if r == utf8.RuneError && !strings.HasPrefix(text[i:], string(utf8.RuneError)) {
			fmt.Fprintf(&escaped, "<%02X>", text[i])
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}
