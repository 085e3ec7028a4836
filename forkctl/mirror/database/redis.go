package database

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"

	"bulkhead/forkctl/mirror/shell"
	"bulkhead/forkctl/progress"
)

const (
	// Clients before Redis 7 take only a file, and fail to truncate a pipe once the last byte is written.
	redisDump = `if "$client" --help 2>&1 | grep -q 'filename of "-"'; then redis --rdb -; else { redis --rdb /dev/fd/3 3>&1 >&2; } | cat; fi`

	// A server with an append-only file ignores the dump, but takes a dump as such a file. It must not save again before it is killed.
	redisStore = `setting() { redis config get "$1" | sed -n 2p; }
dir=$(setting dir) && [ -d "$dir" ] && cd "$dir" || fail 1 "it does not say where its data lies; allow it the command CONFIG"
file=$(setting dbfilename) folder=$(setting appenddirname)
[ "$(setting appendonly)" != yes ] || { file=$(setting appendfilename); [ -z "$folder" ] || rm -rf "./$folder"; }
redis config set save '' >/dev/null
rm -f "./$file" && cat >"./$file" && chown "$(stat -c %u:%g .)" "./$file"`
)

// CopyRedis writes a dump of the source where the target loads it from. The target must then be killed, not stopped.
func CopyRedis(ctx context.Context, source, target Server, report func(string)) error {
	stream := shell.Stream(ctx, source.Shell, source.command(redisDump, nil))
	defer stream.Close()
	dump := bufio.NewReaderSize(progress.Reader(stream, "copy the dump", report), bufferSize)
	if start, err := dump.Peek(5); string(start) != "REDIS" && string(start) != "VALKE" {
		return errors.Join(errors.New("it gave no dump"), err)
	}
	input, feed := io.Pipe()
	stored := shell.Stream(ctx, target.Shell, target.command(redisStore, input))
	defer stored.Close()
	err := copyDump(feed, dump)
	if feed.Close(); err == nil {
		_, err = io.Copy(io.Discard, stored)
	}
	return err
}

// copyDump checks that the dump is whole, and drops the marker that follows one which the server has streamed.
func copyDump(dst io.Writer, dump *bufio.Reader) error {
	const markerSize, trailerSize = 40, 9 // The trailer is the byte 0xff and a checksum.
	for {
		rest, err := dump.Peek(dump.Size())
		if errors.Is(err, io.EOF) {
			if start := len(rest) - markerSize; start > 0 && len(bytes.Trim(rest[start:], "0123456789abcdef")) == 0 {
				rest = rest[:start]
			}
			if len(rest) < trailerSize || rest[len(rest)-trailerSize] != 0xff {
				return errCutShort
			}
			_, err = dst.Write(rest)
			return err
		}
		if err == nil {
			_, err = io.CopyN(dst, dump, int64(len(rest)-markerSize-trailerSize))
		}
		if err != nil {
			return err
		}
	}
}
