package forkctl

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"bulkhead/forkctl/dataroot"
	"bulkhead/secretsfs"
	"bulkhead/secretsfs/detect"
	"bulkhead/secretsfs/tree"
)

const (
	// maxScanned is the largest file that is scanned.
	maxScanned = 1 << 20
	// minStoredLength keeps a short stored value from being found in ordinary words.
	minStoredLength = 8
	maxFindings     = 20_000
	maxRemembered   = 500_000
)

// The statuses of a finding.
const (
	FindingOpen     = "open"
	FindingMasked   = "masked"
	FindingAccepted = "accepted"
)

// borrowedCode is full of test keys, and has none of the repo's own.
var borrowedCode = []string{"node_modules", "vendor", "site-packages", "__pycache__"}

// Finding is a likely credential that forks would get. It is in a File of the working folder, or in a Container's settings.
type Finding struct {
	// ID depends on the place alone, and so may be shown.
	ID, Rule, Status string
	File, Container  string
	Line             int
	Name             string
	// fingerprint covers the value, so that accepting one does not accept the next. It is only ever stored sealed.
	fingerprint string
}

func hashOf(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:])
}

func newFinding(file, container string, hit detect.Hit) Finding {
	return Finding{
		ID: hashOf(file, container, hit.Rule, hit.Name, fmt.Sprint(hit.Line))[:8], Rule: hit.Rule, Status: FindingOpen,
		File: file, Container: container, Line: hit.Line, Name: hit.Name,
		fingerprint: hashOf(file, hit.Name, hit.Value), // It outlasts a move to another line, and a new container.
	}
}

// scanMemo spares a scan the files that are as the last one found them.
type scanMemo struct {
	stored [sha256.Size]byte
	files  map[fileVersion][]detect.Hit
}

type fileVersion struct {
	name    string
	inode   uint64
	changed syscall.Timespec
}

func inode(info fs.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }

type scan struct {
	stored     map[string][]byte
	last, next *scanMemo
	masked     map[uint64]bool
	findings   []Finding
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
	s := &scan{stored: map[string][]byte{}, last: r.scanned.Load(), masked: map[uint64]bool{}}
	for key, value := range state.Given() {
		if value := bytes.TrimSpace(value); len(value) >= minStoredLength {
			s.stored[key] = value
		}
	}
	s.next = &scanMemo{sha256.Sum256(fmt.Appendf(nil, "%x", s.stored)), map[fileVersion][]detect.Hit{}}
	if s.last == nil || s.last.stored != s.next.stored {
		s.last = &scanMemo{}
	}
	if err := r.readImage(ctx, func(image *os.Root) error { return s.image(ctx, image, state.Masks) }); err != nil {
		return nil, fmt.Errorf("scan %s for credentials: %w", r.name, err)
	}
	r.scanned.Store(s.next)
	for i, finding := range s.findings {
		if finding.Status == FindingOpen && slices.Contains(state.Accepted, finding.fingerprint) {
			s.findings[i].Status = FindingAccepted
		}
	}
	return s.findings, nil
}

func (s *scan) image(ctx context.Context, image *os.Root, masks []string) error {
	for _, mask := range masks {
		if err := eachMasked(ctx, image, mask, func(_ tree.Tree, _ string, info fs.FileInfo) error { s.masked[inode(info)] = true; return nil }); err != nil {
			return err
		}
	}
	root, err := image.OpenRoot(workingDir)
	if err != nil {
		return err
	}
	defer root.Close()
	folder := tree.Tree{Root: root}
	skip := func(dir string) bool {
		return slices.Contains(borrowedCode, path.Base(dir)) || path.Base(path.Dir(dir)) == ".git"
	}
	if err := folder.Walk(ctx, ".", skip, func(name string, info fs.FileInfo) error { return s.file(folder, name, info) }); err != nil {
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

func (s *scan) file(folder tree.Tree, name string, info fs.FileInfo) error {
	if !info.Mode().IsRegular() || info.Size() > maxScanned {
		return nil
	}
	version := fileVersion{name, inode(info), info.Sys().(*syscall.Stat_t).Ctim}
	hits, known := s.last.files[version]
	if !known {
		content, err := folder.ReadUpTo(name, maxScanned)
		if err != nil {
			return err
		}
		hits = s.withStored(detect.InFile(name, content), content)
		// The history is compressed, so this is as far as it can be seen. An entry has its name's length before it.
		if name == ".git/index" && len(s.stored) > 0 && bytes.Contains(content, []byte("\x00\x04.env\x00")) {
			hits = append(hits, detect.Hit{Rule: "env-in-git", Line: 1})
		}
		for i, hit := range hits {
			hits[i].Name, hits[i].Value = strings.Clone(hit.Name[:min(len(hit.Name), 200)]), hashOf(hit.Value)
		}
	}
	if len(s.next.files) < maxRemembered {
		s.next.files[version] = hits
	}
	if s.masked[inode(info)] {
		hits = hits[:min(len(hits), 1)]
	}
	if len(s.findings) > maxFindings {
		return fmt.Errorf("there are more than %d findings; mask the files that have most, such as those near %s", maxFindings, name)
	}
	for _, hit := range hits {
		finding := newFinding(name, "", hit)
		if s.masked[inode(info)] {
			finding.Status = FindingMasked
		}
		s.findings = append(s.findings, finding)
	}
	return nil
}

func (s *scan) container(process dataroot.Process) {
	for _, entry := range append(process.Env, "(command)="+strings.Join(process.Args, " ")) {
		name, value, _ := strings.Cut(entry, "=")
		for _, hit := range s.withStored(detect.InVariable(name, value), []byte(value)) {
			hit.Name, hit.Line = name, 0
			s.findings = append(s.findings, newFinding("", process.Name, hit))
		}
	}
}

// withStored adds the copies of the repo's own secrets that no rule has found.
func (s *scan) withStored(hits []detect.Hit, content []byte) []detect.Hit {
	for _, key := range slices.Sorted(maps.Keys(s.stored)) {
		value := string(s.stored[key])
		found := slices.ContainsFunc(hits, func(hit detect.Hit) bool { return strings.Contains(hit.Value, value) })
		if at := bytes.Index(content, s.stored[key]); at >= 0 && !found {
			hits = append(hits, detect.Hit{Rule: "stored-secret", Name: key, Line: detect.LineAt(content, at), Value: value})
		}
	}
	return hits
}

// Accept lets forks have these findings of a Scan, for as long as their values stay the same.
func (r *Repo) Accept(ctx context.Context, job *Job, findings []Finding, noOthers bool) error {
	return r.ChangeSecretSettings(ctx, job, func(state *secretsfs.State) error {
		if noOthers {
			state.Accepted = nil
		}
		for _, finding := range findings {
			state.Accepted = append(state.Accepted, finding.fingerprint)
		}
		slices.Sort(state.Accepted)
		state.Accepted = slices.Compact(state.Accepted)
		return nil
	})
}
