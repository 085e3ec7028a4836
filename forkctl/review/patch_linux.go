package review

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"fmt"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/bluekeyes/go-gitdiff/gitdiff"
	"github.com/rogpeppe/go-internal/diff"
)

// Lines is a unified diff's hunks, made Visible, and how many lines they add and delete.
type Lines struct {
	Hunks          string
	Added, Deleted int
}

// CompareText compares two texts line by line, in time near to linear.
func CompareText(old, now []byte) Lines {
	var lines Lines
	// The first three lines name the sides.
	if parts := strings.SplitN(string(diff.Diff("a", old, "b", now)), "\n", 4); len(parts) == 4 {
		lines = Lines{Visible(parts[3]), strings.Count(parts[3], "\n+"), strings.Count(parts[3], "\n-")}
	}
	return lines
}

// HasPatch reports whether git's form can express the change.
func (c Change) HasPatch() bool {
	return !c.Unread && c.Hold != Git && c.Hold != TooDeep && c.Hold != Ignored && (c.Old.hasContent() || c.New.hasContent())
}

// Lines compares the two sides of a text file or a symlink, for people.
func (f *Files) Lines(c Change) (Lines, error) {
	if !c.HasPatch() || c.Binary || c.Long {
		return Lines{}, nil
	}
	old, now, err := f.contents(c)
	return CompareText(old, now), err
}

// Patch returns the change as `git apply` takes it. Whatever is not UTF-8 goes
// in binary form, so the patch itself is, and passes through JSON unharmed.
func (f *Files) Patch(c Change) (string, error) {
	if !c.HasPatch() {
		return "", nil
	}
	old, now, err := f.contents(c)
	if err != nil {
		return "", err
	}
	before, after := blob{gitMode(c.Old), old}, blob{gitMode(c.New), now}
	if c.Old.hasContent() && c.New.hasContent() && c.Old.format() != c.New.format() {
		deletion, err := patch(c.Path, before, blob{})
		if err != nil {
			return "", err
		}
		addition, err := patch(c.Path, blob{}, after)
		return deletion + addition, err
	}
	return patch(c.Path, before, after)
}

// blob is a file as git sees it. Mode 0 is none.
type blob struct {
	mode    os.FileMode
	content []byte
}

func gitMode(n Node) os.FileMode {
	switch {
	case n.isSymlink():
		return 0o120000
	case n.isFile() && n.Mode&0o100 != 0:
		return 0o100755
	case n.isFile():
		return 0o100644
	default:
		return 0
	}
}

func (b blob) id() string {
	if b.mode == 0 {
		return strings.Repeat("0", 2*sha1.Size)
	}
	id := sha1.New()
	fmt.Fprintf(id, "blob %d\x00", len(b.content))
	id.Write(b.content)
	return fmt.Sprintf("%x", id.Sum(nil))
}

func (b blob) isText() bool {
	return bytes.IndexByte(b.content, 0) < 0 && utf8.Valid(b.content) && !isLong(b.content)
}

func (b blob) literal() (*gitdiff.BinaryFragment, error) {
	var packed bytes.Buffer
	packer := zlib.NewWriter(&packed)
	if _, err := packer.Write(b.content); err != nil {
		return nil, err
	}
	err := packer.Close()
	return &gitdiff.BinaryFragment{Method: gitdiff.BinaryPatchLiteral, Size: int64(len(b.content)), RawData: packed.Bytes()}, err
}

func patch(name string, old, now blob) (_ string, err error) {
	file := gitdiff.File{IsNew: old.mode == 0, IsDelete: now.mode == 0, OldMode: old.mode}
	if !file.IsNew {
		file.OldName = name
	}
	if !file.IsDelete {
		file.NewName = name
	}
	if now.mode != old.mode {
		file.NewMode = now.mode
	}
	if oldID, newID := old.id(), now.id(); oldID != newID {
		file.OldOIDPrefix, file.NewOIDPrefix = oldID, newID
	} else if now.mode == old.mode {
		return "", nil // Git keeps no owners, and of the mode only one bit.
	}
	switch {
	case bytes.Equal(old.content, now.content):
	case old.isText() && now.isText():
		parsed, _, err := gitdiff.Parse(bytes.NewReader(diff.Diff("a", old.content, "b", now.content)))
		if err != nil || len(parsed) != 1 {
			return "", fmt.Errorf("make a patch of %s: %d files, %w", Quote(name), len(parsed), err)
		}
		file.TextFragments = parsed[0].TextFragments
	default:
		file.IsBinary = true
		file.BinaryFragment, err = now.literal()
	}
	text := file.String()
	// Git cannot tell the two names apart if a folder's ends in a space, unless they are quoted.
	if header := "diff --git a/" + name + " b/" + name + "\n"; strings.Contains(name, " /") && strings.HasPrefix(text, header) {
		text = `diff --git "a/` + name + `" "b/` + name + "\"\n" + text[len(header):]
	}
	return text, err
}
