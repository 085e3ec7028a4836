//go:build !linux && !darwin

package seed

import (
	"io/fs"
	"os"
)

// Here hard links travel as copies, and holes as zeros.

const neverBlock = 0

func sharedID(fs.FileInfo) (id fileID, shared bool) { return fileID{}, false }

func nextData(_ *os.File, offset, size int64) (start, end int64, err error) { return offset, size, nil }
