package forkctl

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"hash/maphash"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"bulkhead/forkctl/dataroot"
	"bulkhead/internal/text"
	"bulkhead/secretsfs/detect"
	"bulkhead/secretsfs/tree"
)

const (
	// maxScanned is the largest file that is scanned.
	maxScanned    = 1 << 20
	maxFindings   = 20_000
	maxRemembered = 4_000_000
)

// borrowedCode is full of test keys, and has none of the repo's own.
var borrowedCode = []string{"node_modules", "vendor", "site-packages", "__pycache__"}

// scanMemo spares a scan the files in which the last one found nothing, if they are as they were.
type scanMemo struct {
	stored [sha256.Size]byte
	clean  map[uint64]struct{}
}

// versionSeed is secret, so that nobody can make one file's version pass for another's.
var versionSeed = maphash.MakeSeed()

func versionOf(file tree.Entry) uint64 {
	return maphash.Comparable(versionSeed, struct {
		path    string
		inode   uint64
		changed int64
	}{file.Path, file.Ino, file.Ctim.Nano()})
}

type scan struct {
	stored     *detect.Values
	last, next *scanMemo
	// settled is a time before which any later write gives a file another change time.
	settled  int64
	masked   map[uint64]bool
	findings []Finding
}

// Scan looks through the working folder and the containers' settings.
func (r *Repo) Scan(ctx context.Context) ([]Finding, error) {
	if r.Record().Unprepared { // It still holds what its fork hook is to remove.
		return nil, fmt.Errorf("%s has not been started yet: bring it up first", r.name)
	}
	state, err := r.Secrets()
	if err != nil {
		return nil, err
	}
	const clockTick = 20 * time.Millisecond
	stored := state.Given()
	s := &scan{stored: detect.NewValues(stored), last: r.scanned.Load(), settled: time.Now().Add(-clockTick).UnixNano(), masked: map[uint64]bool{}}
	s.next = &scanMemo{stored: sha256.Sum256(fmt.Appendf(nil, "%x", stored))}
	if s.last == nil || s.last.stored != s.next.stored {
		s.last = &scanMemo{}
	}
	s.next.clean = make(map[uint64]struct{}, len(s.last.clean))
	if err := r.readImage(ctx, func(image *os.Root) error { return s.image(ctx, image, state.Masks) }); err != nil {
		return nil, fmt.Errorf("scan %s for credentials: %w", r.name, err)
	}
	r.scanned.Store(s.next)
	for i, finding := range s.findings {
		if _, accepted := slices.BinarySearch(state.Accepted, finding.fingerprint); accepted && finding.Status == FindingOpen {
			s.findings[i].Status = FindingAccepted
		}
	}
	return s.findings, nil
}

func (s *scan) image(ctx context.Context, image *os.Root, masks []string) error {
	for _, mask := range masks {
		if err := eachMasked(ctx, image, mask, func(file tree.Entry) error { s.masked[file.Ino] = true; return nil }); err != nil {
			return err
		}
	}
	root, err := image.OpenRoot(workingDir)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := (tree.Tree{Root: root}).Walk(ctx, ".", s.entry); err != nil {
		return err
	}
	processes, err := processesIn(image)
	for _, process := range processes {
		s.container(process)
	}
	return err
}

func processesIn(image *os.Root) ([]dataroot.Process, error) {
	root, err := dataroot.In(image, dataDir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	processes, err := root.Processes()
	slices.SortFunc(processes, func(a, b dataroot.Process) int { return cmp.Compare(a.Name, b.Name) })
	return processes, err
}

func (s *scan) entry(e tree.Entry) error {
	if e.IsFolder() && (slices.Contains(borrowedCode, e.Name()) || path.Base(path.Dir(e.Path)) == ".git") {
		return fs.SkipDir
	}
	if !e.IsFile() || e.Size > maxScanned || e.Size == 0 {
		return nil
	}
	version := versionOf(e)
	if _, clean := s.last.clean[version]; !clean {
		if hits, err := s.read(e); err != nil || len(hits) > 0 {
			return cmp.Or(err, s.report(e, hits))
		}
	}
	if e.Ctim.Nano() < s.settled && len(s.next.clean) < maxRemembered {
		s.next.clean[version] = struct{}{}
	}
	return nil
}

func (s *scan) read(file tree.Entry) ([]detect.Hit, error) {
	content, err := file.ReadUpTo(maxScanned)
	if err != nil {
		return nil, err
	}
	var hits []detect.Hit
	if text.IsUTF16(content) { // Bytes that merely start like that are searched as they are, too.
		decoded := text.Decode(content)
		hits = s.stored.Add(detect.InFile(file.Path, decoded), decoded)
	}
	hits = s.stored.Add(append(hits, detect.InFile(file.Path, content)...), content)
	// The history is compressed, so this is as far as it can be seen. An entry has its name's length before it.
	if file.Path == ".git/index" && s.stored.Any() && bytes.Contains(content, []byte("\x00\x04.env\x00")) {
		hits = append(hits, detect.Hit{Rule: "env-in-git", Line: 1})
	}
	return hits, nil
}

func (s *scan) report(file tree.Entry, hits []detect.Hit) error {
	if len(s.findings) > maxFindings {
		return fmt.Errorf("there are more than %d findings; mask the files that have most, such as those near %.300q", maxFindings, file.Path)
	}
	for _, hit := range hits {
		hit.Name, hit.Value = strings.Clone(hit.Name[:min(len(hit.Name), 200)]), hashOf(hit.Value)
		finding := newFinding(file.Path, "", hit)
		if s.masked[file.Ino] {
			finding.Status = FindingMasked
			s.findings = append(s.findings, finding)
			return nil
		}
		s.findings = append(s.findings, finding)
	}
	return nil
}

func (s *scan) container(process dataroot.Process) {
	for _, entry := range append(process.Env, "(command)="+strings.Join(process.Args, " ")) {
		name, value, _ := strings.Cut(entry, "=")
		for _, hit := range s.stored.Add(detect.InVariable(name, value), []byte(value)) {
			hit.Name, hit.Line = name, 0
			s.findings = append(s.findings, newFinding("", process.Name, hit))
		}
	}
}
