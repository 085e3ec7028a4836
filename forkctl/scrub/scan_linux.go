// Package scrub finds the credentials in a mounted image, and takes them out of a new fork's.
//
// A scan and a scrub share one Report. A scrub overwrites everything that the scan reports as replaced, or else it
// fails.
package scrub

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"bulkhead/forkctl/rekey"
	"bulkhead/forkctl/review"
	"bulkhead/internal/tree"
	"bulkhead/isolate/dataroot"
	"bulkhead/secretsfs"
	"bulkhead/secretsfs/scan"
)

// The folders at the top of an image that a fork's users can reach.
const (
	DataDir    = "docker"
	WorkingDir = "repo"
)

// Options describe one Scan.
type Options struct {
	secretsfs.Known
	// Index is from an earlier scan, if there is one, and Changed says which inodes may differ since.
	Index   *scan.Index
	Changed func(inode uint32) bool
	// Began is a time before the image was flushed or cloned.
	Began time.Time
	// Explain asks for Report.NotRead.
	Explain bool
	// Pace, if set, is called between small pieces of work, and may wait.
	Pace func()
}

// Report is what a scan found. It holds values, and must not leave the daemon.
type Report struct {
	Findings []Finding
	// NotRead says in words what the scan left out.
	NotRead []string
	Index   *scan.Index
	// Found are the values that are not in the store and get a stand-in, with their names.
	Found map[string]string

	stalePIDs map[string]bool
}

type scanner struct {
	Options
	image  *os.Root
	docker *dataroot.DataRoot
	// owners takes a read of each layer's record, which a scan of few changes can do without.
	owners   func() (map[string]dataroot.Owner, error)
	harmless map[string]bool
	masked   map[uint64]bool
	// stored is the search for the store's values.
	stored    scan.Query
	stalePIDs map[string]bool
}

// Scan brings an index up to date from an image, and reads its containers' settings.
func Scan(ctx context.Context, image *os.Root, options Options) (*Report, error) {
	docker, err := dataroot.In(image, DataDir)
	if err != nil {
		return nil, err
	}
	defer docker.Close()
	s := &scanner{Options: options, image: image, docker: docker, owners: sync.OnceValues(docker.Owners), masked: map[uint64]bool{}}
	if err := s.noteKnown(); err != nil {
		return nil, err
	}
	for _, mask := range options.Masks {
		if err := eachMasked(ctx, image, mask, func(file tree.Entry) error { s.masked[file.Ino] = true; return nil }); err != nil {
			return nil, err
		}
	}
	// A value that the rules find may have copies in files that were read earlier, so a second pass searches for it. In
	// a running repo, the second pass may find yet another value. The index records that, and the next scan searches
	// for it.
	index, query := options.Index, options.Index.Query().With(s.stored)
	for pass := 1; ; pass++ {
		index, err = index.Update(ctx, tree.Tree{Root: image}, scan.Options{
			Layout: s.layout, IsDatabase: rekey.IsDataDir, Notable: review.IsConsulted,
			Changed: options.Changed, Began: options.Began, Query: query, Pace: options.Pace,
		})
		if err != nil {
			return nil, err
		}
		report, wanted, err := s.report(index)
		if err != nil {
			return nil, err
		}
		if query.Covers(wanted) {
			report.Index = index.Narrowed(wanted)
		} else if query = wanted; pass == 1 {
			continue
		}
		if options.Explain {
			report.NotRead, err = s.notRead(index)
		}
		return report, err
	}
}

func (s *scanner) layout(folder string) (scan.Area, error) {
	name, inDocker := strings.CutPrefix(folder, DataDir+"/")
	part, owner, _ := dataroot.Locate(name)
	switch {
	case folder == WorkingDir:
		return scan.Area{Mode: scan.Full, Prefix: len(folder) + 1}, nil
	case folder == DataDir:
		return scan.Area{}, nil
	case !inDocker, part == dataroot.Scratch, part == dataroot.ContainerRecords:
		return scan.Area{Mode: scan.Skip}, nil
	case part == dataroot.ImageConfigs:
		return scan.Area{Mode: scan.ImageConfigs}, nil
	case part == dataroot.LayerFiles:
		if owners, err := s.owners(); err != nil || owners[owner].Pulled {
			return scan.Area{Mode: scan.Skip}, err
		}
		fallthrough
	case part == dataroot.VolumeFiles:
		return scan.Area{Mode: scan.Full, Prefix: len(folder) + 1}, nil
	}
	return scan.Area{}, nil
}

func (s *scanner) notRead(index *scan.Index) (lines []string, _ error) {
	databases, counts := index.Unread()
	for _, folder := range databases {
		at, err := s.locate(folder)
		if err != nil {
			return nil, err
		}
		lines = append(lines, "the database in "+at.String())
	}
	owners, err := s.owners()
	pulled := map[string]bool{}
	for _, owner := range owners {
		if owner.Pulled && owner.Image != "" {
			pulled[owner.Image] = true
		}
	}
	for _, kind := range []struct {
		count int
		what  string
	}{
		{counts[scan.DatabaseFile], "files of SQLite or Redis"},
		{counts[scan.Compressed], "archives and media files"},
		{counts[scan.LargeBinary], fmt.Sprintf("binary files over %d MiB", scan.MaxBinary>>20)},
		{len(pulled), "images whose layers came from a registry"},
	} {
		if kind.count > 0 {
			lines = append(lines, fmt.Sprintf("%s: %d", kind.what, kind.count))
		}
	}
	return lines, err
}
