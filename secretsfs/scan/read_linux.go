package scan

import (
	"bytes"
	"context"
	"encoding/json"
	"hash/maphash"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"strings"

	"bulkhead/internal/lazy"
	"bulkhead/internal/text"
	"bulkhead/internal/tree"
	"bulkhead/secretsfs/detect"
	"bulkhead/secretsfs/githistory"
)

const (
	// MaxBinary is the size up to which a file that is not text is searched for known values.
	MaxBinary = 32 << 20
	// maxHitsInFile and maxHits bound the memory of an index. Beyond them, a file or its folder is marked Incomplete.
	maxHitsInFile = 1000
	// longestHit is how far the windows of a large file overlap for the rules.
	longestHit = 16 << 10
	// maxSettings is the size up to which a file is searched for common passwords.
	maxSettings = 64 << 10
	sniffed     = 8 << 10
	largeText   = 4 << 20
)

var maxHits = 100_000

// Reason is why a file was not read.
type Reason uint8

// The reasons.
const (
	DatabaseFile Reason = iota + 1
	Compressed
	LargeBinary
	// overBudget is a file with findings for which the index had no room. Its folder has a note.
	overBudget
)

// The limits that a Note can name.
const (
	TooCostly = "too-costly-to-search"
	tooMany   = "too-many-findings"
)

// Note is what a scan found in one file. It is never changed.
type Note struct {
	// Inodes has the file's, or in a folder's note, those of the files that it is about.
	Inodes []uint64
	// Hits are by the rules, and Copies by the Query. Of a value that counts everywhere, each has the first occurrence.
	Hits, Copies []Hit
	// Incomplete names the limit past which the file was not read for Hits.
	Incomplete string
	// IsPID marks a process id file.
	IsPID bool
	// windows are the hashes of a large text's pieces, so that the rules need only read what is appended to a log.
	windows []uint64
}

// Hit is a credential in a file. Its Offset is negative if its bytes are not in the file as they are.
type Hit struct {
	detect.Hit
	// InHistory marks one in git's history, where Blob is the file's name if that is known.
	InHistory bool
	Blob      string
}

type reader struct {
	ctx     context.Context
	needles *Needles
	common  []string
	budget  int
	pace    func()
}

func newReader(ctx context.Context, options Options) *reader {
	if options.Pace == nil {
		options.Pace = func() {}
	}
	return &reader{ctx, options.Query.Needles(), options.Query.Common(), maxHits, options.Pace}
}

// reading is one file being read.
type reading struct {
	*reader
	Note
	// rules is off where the hits are known already, or none are wanted.
	rules, isOwnCode bool
	hit, copied      map[string]bool
	// earlier is the note on the file's last version, for as long as this one has been the same.
	earlier *Note
}

// mysqlKeys are those that the server makes for itself, and does not start without.
var mysqlKeys = []string{"ca-key.pem", "server-key.pem", "client-key.pem", "private_key.pem"}

var pidFile = lazy.Regexp(`(^|[./])pid$`)

// read returns a file's note, or nil. If the file is the same as when it got old, only the search is repeated.
func (r *reader) read(file tree.Entry, area Area, old *Note, same bool) (_ *Note, unread Reason, err error) {
	name := file.Path[area.Prefix:]
	f := &reading{reader: r, rules: area.Mode != Undecided && !same, isOwnCode: area.Mode != Undecided}
	if old != nil && same {
		f.Hits, f.Incomplete, f.windows = old.Hits, old.Incomplete, old.windows
	} else if old != nil && old.Incomplete == "" {
		f.earlier = old
	}
	r.budget += old.cost()
	switch {
	case area.Mode == ImageConfigs:
		err = f.imageConfig(file)
	case area.Mode == Full && githistory.IsObjectFile(name):
		err = f.history(file)
	default:
		unread, err = f.content(file, name, area.Mode == database)
	}
	if area.Mode == database && slices.Contains(mysqlKeys, file.Name()) {
		f.Hits = slices.DeleteFunc(slices.Clone(f.Hits), func(hit Hit) bool { return hit.Rule == detect.PrivateKey })
	}
	if len(f.Hits)+len(f.Copies) == 0 && f.Incomplete == "" && !f.IsPID && len(f.windows) == 0 {
		return nil, unread, err
	}
	if f.cost() > r.budget {
		return nil, overBudget, err
	}
	r.budget -= f.cost()
	f.Inodes = []uint64{file.Ino}
	return new(f.Note), unread, err
}

// cost is what a note takes of the index's budget.
func (n *Note) cost() int {
	if n == nil {
		return 0
	}
	return 1 + len(n.Hits) + len(n.Copies)
}

func (f *reading) content(file tree.Entry, name string, inDatabase bool) (unread Reason, err error) {
	// The first bytes identify most large files as media or data, and then the rest is not read.
	if file.Size > maxSettings && file.Blocks*512 >= file.Size {
		head, err := file.ReadUpTo(sniffed)
		if _, unread := classify(file, head, inDatabase); unread != 0 || err != nil {
			return unread, err
		}
	}
	first, isText, line, covered := true, false, 1, int64(0)
	err = file.Windows(f.ctx, max(longestHit, f.needles.longest), func(window tree.Window) error {
		if first {
			first = false
			if isText, unread = classify(file, window.Bytes, inDatabase); unread != 0 {
				return fs.SkipAll
			}
			isNumber := len(window.Bytes) <= 12 && len(bytes.Trim(window.Bytes, "0123456789 \r\n")) == 0
			f.IsPID = isNumber && pidFile.MatchString(name) || file.Name() == "postmaster.pid"
			if text.IsUTF16(window.Bytes) && f.rules {
				for _, hit := range detect.InFile(name, text.Decode(window.Bytes)) {
					hit.Offset = -1
					f.addHit(Hit{Hit: hit})
				}
			}
		}
		f.search(window.Bytes, window.Own, line, Hit{})
		if isText && f.rules {
			// A window reports the hits that start in the first half of its overlap, because the next window lacks the
			// text before them.
			end := window.Offset + int64(min(window.Own+longestHit/2, len(window.Bytes)))
			for _, hit := range f.hitsIn(window, name, line, file.Size > largeText) {
				if start := int64(hit.Offset); start >= covered && start < end {
					f.addHit(hit)
				}
			}
			covered = end
		}
		if isText && f.isOwnCode && len(f.common) > 0 && file.Size <= maxSettings && !detect.IsThirdParty(name) {
			for _, hit := range AsCredentials(f.common, string(window.Bytes), func(text string) []detect.Hit { return detect.InFile(name, []byte(text)) }) {
				hit.Name = strings.Clone(hit.Name)
				f.Copies = append(f.Copies, Hit{Hit: hit})
			}
		}
		line += bytes.Count(window.Bytes[:window.Own], []byte("\n"))
		return nil
	})
	return unread, err
}

// hitsIn returns at least the hits of a window, with their places in the file.
func (f *reading) hitsIn(window tree.Window, name string, firstLine int, remember bool) (hits []Hit) {
	if remember {
		sum := maphash.Bytes(versionSeed, window.Bytes[:min(len(window.Bytes), window.Own+longestHit)]) + uint64(window.Offset)
		i := len(f.windows)
		if f.windows = append(f.windows, sum); f.earlier != nil && i < len(f.earlier.windows) && f.earlier.windows[i] == sum {
			return f.earlier.Hits
		}
		f.earlier = nil
	}
	for _, hit := range detect.InFile(name, window.Bytes) {
		hit.Offset, hit.Line = hit.Offset+int(window.Offset), hit.Line+firstLine-1
		hits = append(hits, Hit{Hit: hit})
	}
	return hits
}

// databaseMagic starts the files of SQLite, its log in either byte order, its journal, and Redis's dump.
var databaseMagic = []string{"SQLite format 3\x00", "\x37\x7f\x06\x82", "\x37\x7f\x06\x83", "\xd9\xd5\x05\xf9", "REDIS00"}

var compressedType = lazy.Regexp(`^(image|audio|video|font)/|zip|rar|pdf|ogg`)

func classify(file tree.Entry, head []byte, inDatabase bool) (isText bool, unread Reason) {
	// A log that was truncated under its writer starts with zeros.
	sample := bytes.TrimLeft(head[:min(len(head), sniffed)], "\x00")
	switch {
	case slices.ContainsFunc(databaseMagic, func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }):
		return false, DatabaseFile
	case len(sample) > 0 && bytes.IndexByte(sample, 0) < 0 && (!inDatabase || file.Size <= maxSettings):
		return true, 0
	case inDatabase:
		return false, DatabaseFile
	case compressedType.MatchString(http.DetectContentType(head)):
		return false, Compressed
	case min(file.Size, file.Blocks*512) > MaxBinary:
		return false, LargeBinary
	}
	return false, 0
}

// search notes the first copy of each needle, with the rest of its place taken from like.
func (f *reading) search(content []byte, own, firstLine int, like Hit) {
	f.pace()
	matches, err := f.needles.In(content, own)
	if err != nil {
		f.Incomplete = TooCostly
	}
	for _, match := range matches {
		if !f.copied[match.Value] {
			f.copied = put(f.copied, match.Value, true)
			like.Hit = detect.Hit{Line: firstLine - 1 + detect.LineAt(content, match.Offset), Offset: -1, Value: match.Value}
			f.Copies = append(f.Copies, like)
		}
	}
}

// IsNeedle reports whether every copy of a found value is to be replaced, and not only those that a rule finds.
func IsNeedle(value string) bool { return len(value) >= ShortestNeedle && detect.IsDistinctive(value) }

func (f *reading) addHit(hit Hit) {
	if f.hit[hit.Value] {
		return
	}
	if len(f.Hits) >= maxHitsInFile {
		f.Incomplete, f.rules = tooMany, false
		return
	}
	const longestName = 200
	hit.Name, hit.Value = strings.Clone(hit.Name[:min(len(hit.Name), longestName)]), strings.Clone(hit.Value)
	if hit.Offset < 0 || IsNeedle(hit.Value) {
		f.hit = put(f.hit, hit.Value, true)
	}
	f.Hits = append(f.Hits, hit)
}

func (f *reading) history(file tree.Entry) error {
	return file.Open(os.O_RDONLY, func(objects *os.File) error {
		unread, err := githistory.Scan(f.ctx, objects, func(blob githistory.Blob) error {
			place := Hit{InHistory: true, Blob: blob.Name}
			f.search(blob.Content, len(blob.Content), 1, place)
			if f.rules {
				for _, place.Hit = range detect.InFile(blob.Name, blob.Content) {
					place.Offset = -1
					f.addHit(place)
				}
			}
			return nil
		})
		if unread.Objects > 0 {
			f.Incomplete = "unreadable-git-objects"
		}
		return err
	})
}

// imageConfig reads what `docker inspect` and `docker history` show of an image.
func (f *reading) imageConfig(file tree.Entry) error {
	content, err := file.ReadUpTo(MaxBinary)
	f.search(content, len(content), 1, Hit{})
	var image struct {
		Config  struct{ Env, Entrypoint, Cmd []string }
		History []struct {
			CreatedBy string `json:"created_by"`
		}
	}
	if err != nil || !f.rules || json.Unmarshal(content, &image) != nil { // dockerd does not load it either.
		return err
	}
	hits := detect.InArgs(slices.Concat(image.Config.Entrypoint, image.Config.Cmd))
	for _, entry := range image.Config.Env {
		name, value, _ := strings.Cut(entry, "=")
		hits = append(hits, detect.InVariable(name, value)...)
	}
	for _, step := range image.History {
		hits = append(hits, detect.InFile("Dockerfile", []byte(step.CreatedBy))...)
	}
	for _, hit := range hits {
		hit.Line, hit.Offset = 0, -1
		f.addHit(Hit{Hit: hit})
	}
	return nil
}
