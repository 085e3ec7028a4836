package review

import (
	"slices"
	"strings"
	"testing"

	"bulkhead/internal/testhost"
)

func TestIgnoresWhatGitIgnores(t *testing.T) {
	const rules = `\xef\xbb\xbf*.log\r\n!keep.log\n# note\n\\#hash\n/top\nbuild/\ndoc/*.tmp\n**/cache/x\nall/**\n!all/back\na/**/z\nspace\\ \ntrailing  \n[!a-m]1\n*.py[co-]\n!build/no\nvendor\n`
	const added = `a.log s/keep.log s/b.log '#hash' '# note' top s/top build/no s/build/x t/build doc/a.tmp doc/s/a.tmp s/doc/a.tmp cache/x s/t/cache/x all/x all/back ` +
		`a/z a/b/c/z a/b/zz 'space ' trailing b1 x1 m.pyc m.py s/own s/t/own s/local excluded vendor/new vendor/lib/tracked vendor/lib/new vendor/other/x forced.log`
	for _, init := range []string{"git init -q", "git init -q --object-format=sha256", "git init -q; git config index.version 4"} {
		f := newFixture(t, init+`; put .gitignore '`+rules+`'; put s/.gitignore '/own\nlocal\n!b.log\n'; put .git/info/exclude excluded
			put vendor/lib/tracked old; put forced.log old; git add -f vendor; git add -fN forced.log`,
			`for name in `+added+`; do put "$name" new; done`)
		want := strings.Split(testhost.Shell(t, f.after, `git ls-files -z --others --modified --exclude-standard | grep -zv gitignore`), "\x00")
		var shown []string
		for _, c := range f.compare().Changes {
			if c.HasPatch() {
				shown = append(shown, c.Path)
			}
		}
		f.equal(slices.Sorted(slices.Values(want))[1:], slices.Sorted(slices.Values(shown)))
	}
}

func TestIgnoredFolderIsOneChangeAndTravelsWhenNamed(t *testing.T) {
	f := newFixture(t, `put .gitignore 'modules/\n*.log\n'`, `put .gitignore 'modules/\n*.log\nhidden\n'; put new/.gitignore '*'; put new/x 1; put hidden 1
		put a.log 1; put modules/a/x 1; put modules/a/y 1; put modules/b/x 1; put modules/b/Dockerfile 1`)
	files := f.compare()
	f.equal([]string{".gitignore", "a.log", "hidden", "modules", "new", "new/.gitignore", "new/x"}, paths(files.Changes))
	f.equal(4, files.Changes[3].Touched)
	for _, step := range []struct{ named, expect string }{
		{"", "test -e hidden -a -e new/x -a ! -e modules -a ! -e a.log"},
		{". modules/a/x", "test -e modules/a/x -a ! -e modules/a/y -a ! -e modules/b"},
		{"modules a.log", "test -e modules/a/y -a -e modules/b/x -a -e a.log -a ! -e modules/b/Dockerfile"},
	} {
		f.arm(files, strings.Fields(step.named)...)
		f.must(Settle(f.stage, f.parent))
		f.sh(f.parent, step.expect)
	}
	digest := files.Digest("guid")
	f.equal(digest, f.compare().Digest("guid"))
	f.sh(f.after, "put modules/a/x 22")
	f.equal(false, digest == f.compare().Digest("guid"))
}
