package review

import (
	"bytes"
	"io/fs"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/bluekeyes/go-gitdiff/gitdiff"
)

// Whatever is shown is inert, and a quoted name leads back to itself alone.
func FuzzQuote(f *testing.F) {
	for _, seed := range []string{"", "a b", `"a"`, "a\n\x1b[2J\u202e\xff", "`a`", " "} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		hidden := func(r rune) bool { return !unicode.IsGraphic(r) }
		if quoted := Quote(text); Unquote(quoted) != text || !utf8.ValidString(quoted) || strings.ContainsFunc(quoted, hidden) {
			t.Errorf("%q is quoted as %q", text, quoted)
		}
		visible := Visible(text)
		if !utf8.ValidString(visible) || strings.ContainsFunc(strings.NewReplacer("\n", "", "\t", "").Replace(visible), hidden) ||
			strings.Count(visible, "\n") != strings.Count(text, "\n") {
			t.Errorf("%q is shown as %q", text, visible)
		}
	})
}

// No name or content can make a patch touch a second file, or give other bytes.
func FuzzPatch(f *testing.F) {
	f.Add("a b/c", []byte("one\n-- x\n"), []byte("one\r\ndiff --git a/x b/x\n\\ No newline"))
	f.Add("new\nline\"", []byte("\x00"), []byte("\xff"))
	f.Add("end /b", []byte(""), []byte("\n"))
	f.Fuzz(func(t *testing.T, name string, old, now []byte) {
		if !fs.ValidPath(strings.ToValidUTF8(name, "_")) || name == "." || strings.Contains(name, "\x00") || bytes.Equal(old, now) {
			return
		}
		text, err := patch(name, blob{0o100644, old}, blob{0o100644, now})
		if err != nil || !utf8.ValidString(text) {
			t.Fatalf("%q, %v", text, err)
		}
		files, _, err := gitdiff.Parse(strings.NewReader(text))
		if err != nil || len(files) != 1 || files[0].OldName != name || files[0].NewName != name {
			t.Fatalf("%q is read as %v, %v", text, files, err)
		}
		var got bytes.Buffer
		if err := gitdiff.Apply(&got, bytes.NewReader(old), files[0]); err != nil || !bytes.Equal(got.Bytes(), now) {
			t.Errorf("%q gives %q, %v", text, &got, err)
		}
		if lines := CompareText(old, now); lines.Added+lines.Deleted == 0 {
			t.Errorf("the change shows as %q", lines.Hunks)
		}
	})
}
