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
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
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
}

// At returns the transcript at a path. imageKey is nil for a repo that is not encrypted.
func At(path string, imageKey []byte) (File, error) {
	key, err := hkdf.Key(sha256.New, imageKey, nil, "bulkhead transcript "+filepath.Base(path), 32)
	return File{path, key}, err
}

func (f File) cipher() (cipher.AEAD, error) {
	block, err := aes.NewCipher(f.Key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// Append adds a command, unless the file has had its share of the disk.
func (f File) Append(command Command) (retErr error) {
	command.Version, command.Time = version, time.Now().UTC()
	if over := len(command.Line) - maxCommand; over > 0 {
		command.Line = fmt.Sprintf("%s… (%d more bytes)", command.Line[:maxCommand], over)
	}
	plain, err := json.Marshal(command)
	if err != nil {
		return err
	}
	sealer, err := f.cipher()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(f.Path), 0o700); err != nil {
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
	if info.Size() >= sureSize && freeSpace(file) < diskReserve {
		return markGap(file, info.Size())
	}
	// The line end comes first, so that a torn line does not take the next with it.
	_, err = file.Write(base64.StdEncoding.AppendEncode([]byte("\n"), sealer.Seal(nil, nil, plain, nil)))
	return err
}

func freeSpace(file *os.File) uint64 {
	var disk unix.Statfs_t
	_ = unix.Fstatfs(int(file.Fd()), &disk) // An unknown disk counts as full.
	return disk.Bavail * uint64(disk.Bsize)
}

func markGap(file *os.File, size int64) error {
	last := make([]byte, len(gapMark))
	if _, err := file.ReadAt(last, size-int64(len(last))); err != nil || string(last) == gapMark {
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
