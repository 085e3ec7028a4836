package backup

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"
)

// readErrors classifies the errors that `restic backup --json` prints. A file that is deleted from a grant during a
// backup is not a failure, because grants are read live.
type readErrors struct {
	// dir is where restic runs.
	dir              string
	began            time.Time
	partial          []byte
	vanished, others int
}

func (r *readErrors) Write(text []byte) (int, error) {
	r.partial = append(r.partial, text...)
	for {
		line, rest, whole := bytes.Cut(r.partial, []byte("\n"))
		if !whole {
			return len(text), nil
		}
		r.sort(line)
		r.partial = rest
	}
}

func (r *readErrors) sort(line []byte) {
	var message struct {
		Type   string          `json:"message_type"`
		Error  json.RawMessage `json:"error"`
		During string          `json:"during"`
		Item   string          `json:"item"`
	}
	if json.Unmarshal(line, &message) != nil || message.Type != "error" || message.During == "scan" { // The scan only estimates the size.
		return
	}
	inGrant := strings.HasPrefix(strings.TrimPrefix(strings.TrimPrefix(message.Item, r.dir), "/"), grantsDir+"/")
	// Before 0.17, restic prints the errno's number, or nothing of an error that it has wrapped.
	isMissing := bytes.HasSuffix(message.Error, []byte(`"Err":2}`)) || bytes.HasSuffix(message.Error, []byte(`no such file or directory"}`))
	if inGrant && (isMissing || r.isGone(message.Item)) {
		r.vanished++
	} else {
		r.others++
	}
}

// isGone also holds if another file has taken the name since restic began.
func (r *readErrors) isGone(item string) bool {
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, filepath.Join(r.dir, strings.TrimPrefix(item, r.dir)), unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &stat)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist) && !strings.ContainsRune(item, utf8.RuneError) // JSON has changed such a name.
	}
	return stat.Mask&unix.STATX_BTIME != 0 && time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec)).After(r.began)
}

func (r *readErrors) onlyVanished() bool { return r.vanished > 0 && r.others == 0 }
