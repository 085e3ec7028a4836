package scan

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"bulkhead/internal/testhost"
	"bulkhead/internal/tree"
)

const (
	token    = "ghp_" + "MadeUp0123456789ForTests0123456789ab"
	password = "s3cr3t/p&ss$word-0417"
)

type fixture struct {
	*testing.T
	dir   string
	files tree.Tree
}

func newFixture(t *testing.T, script string) fixture {
	f := fixture{T: t, dir: t.TempDir()}
	root, err := os.OpenRoot(f.dir)
	require.NoError(t, err)
	t.Cleanup(func() { root.Close() })
	f.files = tree.Tree{Root: root}
	f.sh(script)
	return f
}

func (f fixture) sh(script string) {
	testhost.Shell(f, f.dir, fmt.Sprintf("mkdir -p app; cd app; token=%s password='%s'\n%s", token, password, script))
}

func (f fixture) update(old *Index, query Query, changed func(uint32) bool) *Index {
	index, err := old.Update(f.Context(), f.files, Options{
		Layout:     func(folder string) (Area, error) { return Area{Full, len(folder) + 1}, nil },
		IsDatabase: func(names []string) bool { return slices.Contains(names, "PG_VERSION") },
		Changed:    changed, Began: time.Now().Add(time.Hour), Query: query,
	})
	require.NoError(f, err)
	return index
}

func places(index *Index) (found []string) {
	for name, note := range index.Notes() {
		for _, hit := range slices.Concat(note.Hits, note.Copies) {
			found = append(found, fmt.Sprintf("%s:%d", strings.TrimPrefix(name, "app/"), hit.Line))
		}
		if note.Incomplete != "" {
			found = append(found, note.Incomplete)
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func TestEveryCopyIsFoundAndReplaced(t *testing.T) {
	f := newFixture(t, `
		{ yes filler | head -n 149795; echo "..$token"; yes filler | head -n 200000; } >large.log
		printf 'a\0b%s\0' "$password" >program
		printf %s "$password" | iconv -t utf-16 >windows.txt
		printf %s "$password" | base64 >encoded
		echo '{"x":"s3cr3t\/p&ss$word-0417"}' >php.json
		truncate -s 1T sparse; echo "$password" >>sparse
		echo 'DB_PASSWORD=postgres' >.env; echo 'DB_USER=postgres' >>.env
		mkdir -p db/base; touch db/PG_VERSION; echo "$password" | tee db/base/1 >db/client.cnf
		printf 'SQLite format 3\0%s' "$password" >data.sqlite
		touch -d 2001-02-03 program`)
	query := Query{token: Everywhere, password: Everywhere, "postgres": AsCredential}
	index := f.update(nil, query, nil)
	require.Equal(t, []string{".env:1", "db/client.cnf:1", "encoded:1", "large.log:149796", "php.json:1", "program:1", "sparse:1", "windows.txt:1"}, places(index))
	databases, unread := index.Unread()
	require.Equal(t, []string{"app/db"}, databases)
	require.Equal(t, map[Reason]int{DatabaseFile: 1}, unread)

	standIns := map[string]string{token: strings.Repeat("x", len(token)), password: "aaaaaa/a&aa$aaaa-aaaa", "postgres": "bbbbbbbb"}
	replacer := NewReplacer(standIns, query)
	for name, note := range index.Notes() {
		require.NoError(t, f.files.Find(name, func(file tree.Entry) error { return replacer.InFile(t.Context(), file, note.Copies) }))
	}
	for name, note := range f.update(nil, query, nil).Notes() {
		require.Empty(t, note.Copies, name)
	}
	f.sh(`test "$(cat .env)" = $'DB_PASSWORD=bbbbbbbb\nDB_USER=postgres'; test "$(base64 -d encoded)" = 'aaaaaa/a&aa$aaaa-aaaa'
		test "$(date -r program +%F)" = 2001-02-03; grep -qF "$password" db/base/1; grep -qF "$password" data.sqlite`)
}

func TestAnUpdateReadsOnlyWhatChanged(t *testing.T) {
	f := newFixture(t, `mkdir -p a/b c; echo clean | tee a/b/one a/b/two c/three >/dev/null; echo "$password" >c/copy`)
	first := f.update(nil, nil, nil)
	require.Empty(t, places(first))

	f.sh(`echo $token | tee a/b/one a/b/two >/dev/null`)
	info, err := os.Stat(filepath.Join(f.dir, "app/a/b/one"))
	require.NoError(t, err)
	onlyOne := func(inode uint32) bool { return inode == uint32(info.Sys().(*syscall.Stat_t).Ino) }
	second := f.update(first, nil, onlyOne)
	require.Equal(t, []string{"a/b/one:1"}, places(second))
	require.Empty(t, places(first), "an index never changes")

	require.Equal(t, []string{"a/b/one:1", "a/b/two:1"}, places(f.update(second, nil, nil)), "without a set, change times count")
	require.Equal(t, []string{"a/b/one:1", "a/b/two:1", "c/copy:1"}, places(f.update(second, Query{password: Everywhere}, onlyOne)), "a new value has all files read")
}

func TestALargeFileThatChangesGivesWhatAFreshScanDoes(t *testing.T) {
	f := newFixture(t, `filler() { yes filler | head -n 400000; }; { echo $token; filler; echo ${token%?}1; filler; } >app.log`)
	index := f.update(nil, nil, nil)
	for _, change := range []string{`echo ${token%?}2 >>app.log`, `printf '\n%s\n' ${token%?}3 | dd of=app.log bs=7 seek=200000 conv=notrunc status=none`} {
		before := len(places(index))
		f.sh(change)
		index = f.update(index, nil, nil)
		require.Equal(t, places(f.update(nil, nil, nil)), places(index))
		require.Len(t, places(index), before+1)
	}
}

func TestAnIndexHasABudget(t *testing.T) {
	defer func(usual int) { maxHits = usual }(maxHits)
	maxHits = 2 * maxHitsInFile
	f := newFixture(t, `mkdir many; for i in $(seq 1000 1098); do echo ${token%????}$i; done >many/0; for i in $(seq 24); do cp many/0 many/$i; done`)
	index := f.update(nil, nil, nil)
	notes := maps.Collect(index.Notes())
	require.Len(t, notes, 21)
	require.Equal(t, tooMany, notes["app/many"].Incomplete)
	require.Len(t, notes["app/many"].Inodes, 5)

	for name := range notes {
		if name != "app/many" {
			require.NoError(t, f.files.Remove(name))
		}
	}
	notes = maps.Collect(f.update(f.update(index, nil, nil), nil, nil).Notes())
	require.Len(t, notes, 5, "the rest are read once there is room")
}

func TestATextThatIsMadeToBeSlowIsRefused(t *testing.T) {
	needles := NewNeedles(slices.Values([]string{strings.Repeat("a", 1<<16) + "b"}))
	_, err := needles.In([]byte(strings.Repeat("a", 1<<20)), 1<<20)
	require.ErrorIs(t, err, ErrTooCostly)
	matches, err := needles.In([]byte("x"+strings.Repeat("a", 1<<16)+"b"), 1<<16)
	require.NoError(t, err)
	require.Len(t, matches, 1)
}

func TestWhatCannotBeReadIsMarked(t *testing.T) {
	f := newFixture(t, `for i in $(seq 1000 2001); do echo ${token%????}$i; done >many; mkdir -p $(printf 'd/%.0s' $(seq 1030))`)
	found := places(f.update(nil, nil, nil))
	require.Contains(t, found, "too-many-findings")
	require.Contains(t, found, "too-large-to-scan")
	require.Len(t, found, maxHitsInFile+2)
}
