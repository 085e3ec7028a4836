package main

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"bulkhead/bench/internal/measure"
)

// fragment writes single blocks all over a large file in a mounted image, as a database does, until the
// image has at least the wanted extents. It returns how many it has.
func fragment(r repo, wanted int) (extents int, retErr error) {
	const fileSize, blockSize, batch = 120 << 30, 4096, 25_000
	f, err := os.Create(filepath.Join(r.mount, "table"))
	if err != nil {
		return 0, err
	}
	defer func() { retErr = errors.Join(retErr, f.Close()) }()
	// Fixing the file's place first keeps ext4 from packing the writes together.
	if err := unix.Fallocate(int(f.Fd()), 0, 0, fileSize); err != nil {
		return 0, fmt.Errorf("allocate %s: %w", f.Name(), err)
	}
	block := bytes.Repeat([]byte{'x'}, blockSize)
	for extents < wanted {
		for range min(batch, wanted) {
			if _, err := f.WriteAt(block, rand.Int64N(fileSize/blockSize)*blockSize); err != nil {
				return 0, err
			}
		}
		if err := f.Sync(); err != nil {
			return 0, err
		}
		if extents, err = countExtents(r.image()); err != nil {
			return 0, err
		}
	}
	return extents, nil
}

// countExtents asks filefrag for every extent: its summary merges those that are neighbours on disk.
func countExtents(path string) (int, error) {
	out, err := measure.Output("filefrag", "-e", path)
	const headerAndSummaryLines = 4
	return strings.Count(out, "\n") + 1 - headerAndSummaryLines, err
}
