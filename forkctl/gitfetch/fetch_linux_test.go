package gitfetch

import (
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"bulkhead/forkctl/review"
	"bulkhead/internal/testhost"
)

// fixture has the folders mine (the user's checkout), start and fork. The last two share inodes, as clones do.
type fixture struct {
	*testing.T
	dir      string
	warnings []string
}

const project = `git init -q -b main mine; cd mine; put conf 'a\nKEY=REAL-VALUE-1\nb\nPIN=1234\n'; put app 'one\n'; put .gitignore '.env\nmodules/\n'; git add -A; git commit -qm first
	git clone -q . ../start; cd ../start; put conf 'a\nKEY=standin-0123\nb\nPIN=9876\n'; put .env 'KEY=standin-0123\n'; put upload customer`

func newFixture(t *testing.T, start, work string) *fixture {
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	f := &fixture{T: t, dir: t.TempDir()}
	f.sh(".", project+"\n"+start+"\ncp -al . ../fork; if [ -d .git ]; then rm -r ../fork/.git/logs; fi")
	f.sh("fork", work)
	return f
}

func (f *fixture) sh(dir, script string) string {
	f.Helper()
	return testhost.Shell(f, f.dir+"/"+dir, `export GIT_{AUTHOR,COMMITTER}_{NAME=a,EMAIL=a@example.com}
		put() { mkdir -p "$(dirname "$1")"; rm -f "$1"; printf "$2" > "$1"; }; `+script)
}

func (f *fixture) fetch(dir string, asIs ...string) (Result, error) {
	sides := review.Sides{Frozen: time.Now().Add(time.Hour)}
	for name, side := range map[string]*review.Tree{"start": &sides.Before, "fork": &sides.After} {
		var err error
		*side, err = review.OpenTree(f.dir + "/" + name)
		require.NoError(f, err)
		defer side.Close()
	}
	files, err := review.Compare(f.Context(), sides)
	require.NoError(f, err)
	requests, requestsIn := io.Pipe()
	answers, answersIn := io.Pipe()
	served := make(chan error)
	go func() {
		err := Serve(f.Context(), files, "guid", []string{"standin-0123", "9876"}, requests, answersIn)
		answersIn.CloseWithError(err)
		served <- err
	}()
	defer func() { requestsIn.Close(); answers.Close(); <-served }()
	branch, err := OpenBranch(f.Context(), f.dir+"/"+dir, "work")
	require.NoError(f, err)
	return branch.Fetch(answers, requestsIn, Options{Fork: "shop:try", AsIs: asIs, Progress: func(string) {}, Warn: func(w string) { f.warnings = append(f.warnings, w) }})
}

func (f *fixture) mustFetch(asIs ...string) Result {
	f.Helper()
	result, err := f.fetch("mine", asIs...)
	require.NoError(f, err)
	require.Empty(f, f.sh("mine", `git fsck --strict --no-dangling 2>&1; git status --porcelain; find .git/objects -name 'tmp*'`))
	return result
}

func (f *fixture) log() string {
	return strings.Join(strings.Fields(f.sh("mine", "git log --reverse --no-renames --name-status --format=%s: main..work")), " ")
}

func TestCommitsKeepTheirIDs(t *testing.T) {
	for name, start := range map[string]string{"loose": "", "packed": "git gc -q", "ahead of the user": "put new 1; git add new; git commit -qm local; git gc -q"} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, start, `git checkout -qb fix; put app 'two\n'; git commit -qm second app; git pack-refs --all
				put 'odd \xff' 1; put tool 1; chmod +x tool; ln -s /etc link; rm .gitignore; put modules/x 1; put upload more`)
			result := f.mustFetch()
			require.Equal(t, Result{result.Base, result.Commit, 1, 4}, result)
			require.Equal(t, f.sh("fork", "git rev-parse HEAD"), f.sh("mine", "git rev-parse work^"))
			require.Contains(t, f.log(), `second: M app Uncommitted changes in shop:try: D .gitignore A link A "odd \\xff" A tool`)
			require.Contains(t, f.sh("mine", "git ls-tree work tool link"), "120000 blob")
			require.Contains(t, strings.Join(f.warnings, "\n"), "(--as-is takes one): upload")
			require.Equal(t, result, f.mustFetch())
		})
	}
}

func TestRealValuesStay(t *testing.T) {
	f := newFixture(t, "", `sed -i s/^a/A/ conf; put upload customers; git add -Af; git commit -qm all; put app 2; git commit -qam more; sed -i 's/^b/B\nC/' conf`)
	f.mustFetch()
	require.Equal(t, "all: M conf more: M app Uncommitted changes in shop:try: M conf", f.log())
	require.Equal(t, "A\nKEY=REAL-VALUE-1\nB\nC\nPIN=1234\n", f.sh("mine", "git show work:conf"))
	// A commit's id or time may have the PIN's digits in it.
	require.NotRegexp(t, `standin|\b9876\b|customer`, f.sh("mine", "git cat-file --batch-all-objects --batch"))
}

func TestStandInsAreRefused(t *testing.T) {
	for work, path := range map[string]string{
		`sed -i s/KEY/K/ conf`: "conf", `sed -i s/PIN/P/ conf`: "conf", `git mv conf moved`: "moved",
		`sed /KEY/d conf >short; rm conf`: "short",
		`put new standin-0123; git add new; git commit -qm in; git rm -q new; git commit -qm out`: "new",
	} {
		f := newFixture(t, "", work)
		_, err := f.fetch("mine")
		require.Equal(t, &StandInError{[]string{path}}, err, work)
		require.Empty(t, f.sh("mine", "git branch --list work"))
		f.mustFetch(path)
	}
}

func TestLineEndsFollowTheCheckout(t *testing.T) {
	f := newFixture(t, `put conf 'a\r\nKEY=standin-0123\r\nb\r\nPIN=9876\r\n'`, `sed -i s/^a/A/ conf`)
	f.sh("mine", "git config core.autocrlf input")
	f.mustFetch()
	require.Equal(t, "A\nKEY=REAL-VALUE-1\nb\nPIN=1234\n", f.sh("mine", "git show work:conf"))
}

func TestForkWithoutHistoryGoesOnTopOfHEAD(t *testing.T) {
	f := newFixture(t, `rm -rf .git; cd ../mine; mkdir sub; git mv conf app sub; put sub/app 'zero\none\n'; git commit -qam moved; cd ../start`, `put app 'one\ntwo\n'`)
	_, err := f.fetch("mine/sub")
	require.NoError(t, err)
	require.Equal(t, "Uncommitted changes in shop:try: M sub/app", f.log())
	require.Equal(t, "zero\none\ntwo\n", f.sh("mine", "git show work:sub/app"))
}

func TestTheUsersCommitsAreNotDropped(t *testing.T) {
	f := newFixture(t, "", "")
	require.Empty(t, f.mustFetch().Commit)
	for _, content := range []string{"1", "2"} {
		f.sh("fork", "put app "+content)
		f.mustFetch()
	}
	f.sh("fork", "put app 3")
	for _, own := range []string{"git checkout -q work", "git commit -q --allow-empty -m own; git checkout -q main"} {
		f.sh("mine", own)
		_, err := f.fetch("mine")
		require.ErrorIs(t, err, ErrBranchTaken)
	}
	require.Equal(t, "2", f.sh("mine", "git show work:app"))
}

func TestBadObjectsStayOut(t *testing.T) {
	for name, work := range map[string]string{
		"a tree with .git": `git update-ref HEAD $(git commit-tree -p HEAD -m x $(printf '040000 tree %s\t.git\n' $(git rev-parse HEAD^{tree}) | git mktree))`,
		"a damaged object": `put app 2; git commit -qm x app; put .git/objects/$(git rev-parse HEAD:app | sed 's|..|&/|') junk`,
	} {
		f := newFixture(t, "", work)
		_, err := f.fetch("mine")
		require.Error(t, err, name)
		require.Empty(t, f.sh("mine", "git branch --list work; git fsck --strict --no-dangling 2>&1"))
	}
}

func TestMerge(t *testing.T) {
	for _, c := range []struct {
		committed, start, fork, want string
		clean                        bool
	}{
		{"a R b", "a S b", "x S y", "x R y", true},
		{"R T", "S U", "S x U", "R x T", true},
		{"a R b", "a S b", "a b", "a b", false},
		{"a R b", "a S b", "a R b c", "a R b c", true},
		{"a gone b c", "a b c", "a b c d", "a gone b c d", true},
		{"a gone b", "a b", "a gone b", "a gone b", true},
		{"a b", "a local b", "a local b c", "a b c", true},
		{"masked", "", "new", "new", false},
	} {
		text := func(words string) []byte {
			return []byte(strings.TrimLeft(strings.ReplaceAll(words+" ", " ", "\n"), "\n"))
		}
		merged, clean, err := merge(text(c.committed), text(c.start), text(c.fork))
		require.NoError(t, err)
		require.Equal(t, string(text(c.want)), string(merged), c)
		require.Equal(t, c.clean, clean, c)
	}
}
