package audit

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
)

// lockPatience lets the previous writer finish its last calls.
const lockPatience = 10 * time.Second

var errNewer = errors.New("upgrade Bulkhead")

// Head names a record, and through the chain all before it.
type Head struct {
	Sequence uint64
	Hash     [sha256.Size]byte
}

func headOf(sequence uint64, line []byte) Head { return Head{sequence, sha256.Sum256(line)} }

func (h Head) hexHash() string { return hex.EncodeToString(h.Hash[:]) }

func (h Head) String() string { return fmt.Sprintf("%d:%x", h.Sequence, h.Hash) }

// ParseHead reads what String wrote.
func ParseHead(text string) (Head, error) {
	number, digits, _ := strings.Cut(text, ":")
	sequence, numberErr := strconv.ParseUint(number, 10, 64)
	hash, hashErr := hex.DecodeString(digits)
	if numberErr != nil || hashErr != nil || len(hash) != sha256.Size {
		return Head{}, fmt.Errorf("%.100q is not a head, which is NUMBER:HASH", text)
	}
	return Head{sequence, [sha256.Size]byte(hash)}, nil
}

// anchor is the file PATH.head. Its lock keeps a second writer from forking the hash chain. It names a record only
// after that is on disk, so a power cut never looks like a truncated log.
type anchor struct {
	lock *flock.Flock

	mu       sync.Mutex
	file     *os.File
	sequence uint64
}

func headPath(path string) string { return path + ".head" }

func readHead(path string) (Head, error) {
	text, err := os.ReadFile(headPath(path))
	if err != nil {
		return Head{}, err
	}
	first, _, _ := strings.Cut(string(text), " ")
	if found, _ := strconv.Atoi(first); found > version { // Anything else is damage.
		return Head{}, fmt.Errorf("%s has version %d, and this Bulkhead reads version %d: %w", path, found, version, errNewer)
	}
	return ParseHead(strings.TrimPrefix(strings.TrimSpace(string(text)), strconv.Itoa(version)+" "))
}

func openAnchor(path string) (*anchor, error) {
	ctx, cancel := context.WithTimeout(context.Background(), lockPatience)
	defer cancel()
	a := &anchor{lock: flock.New(headPath(path))}
	_, err := a.lock.TryLockContext(ctx, 20*time.Millisecond)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("another process is writing %s; give each a log of its own", path)
	} else if err != nil {
		return nil, err
	}
	a.file, err = os.OpenFile(headPath(path), os.O_WRONLY, 0)
	return a, err
}

// advance overwrites the file in place, which takes no space on a full disk.
func (a *anchor) advance(head Head) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.file == nil || head.Sequence < a.sequence {
		return nil
	}
	a.sequence = head.Sequence
	_, err := a.file.WriteAt(fmt.Appendf(nil, "%d %-85s\n", version, head), 0)
	return err
}

func (a *anchor) close() {
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.file.Close()
	a.file = nil
	a.lock.Close()
}
