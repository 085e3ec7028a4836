package filesync

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// folder makes files. A name may be followed by = and its content.
func folder(t *testing.T, files ...string) string {
	t.Helper()
	dir := t.TempDir()
	for _, file := range files {
		name, content, _ := strings.Cut(file, "=")
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	return dir
}

func dryRun(t *testing.T, from, to string, holds Holds) []Change {
	t.Helper()
	cmd := exec.Command("rsync", "-rl", "--delete", "--dry-run", OutputFormat, "--from0", "--exclude-from=-", from+"/", to+"/")
	cmd.Stdin = strings.NewReader(holds.Filter())
	out, err := cmd.Output()
	require.NoError(t, err)
	return ParseChanges(string(out))
}

func files(changes []Change) (list []string) {
	for _, change := range changes {
		if !change.IsFolder {
			list = append(list, change.Kind+" "+change.Path)
		}
	}
	return list
}

func TestHoldsAgainstRsync(t *testing.T) {
	from := folder(t, "app=new", "data/db=stale", "data/conf/a=new")
	to := folder(t, "app", "old", "data/db", "data/upload", "data/conf/b", "data/conf/live/x")
	for _, test := range []struct {
		name, root         string
		binds, named, want []string
	}{
		{"a bind", ".", []string{"data"}, nil, []string{"modified app", "deleted old"}},
		{"a bind of everything", ".", []string{"."}, nil, nil},
		{"everything is named, but for an inner bind", ".", []string{".", "data"}, []string{"."}, []string{"modified app", "deleted old"}},
		{"a file is named in a bind", ".", []string{"."}, []string{"data/db"}, []string{"modified data/db"}},
		{"a bind in a named folder", ".", []string{".", "data/conf/live"}, []string{"data/conf"}, []string{"added data/conf/a", "deleted data/conf/b"}},
		{"a subfolder", "site", []string{".", "site/data", "app", "site2/old"}, []string{"."}, []string{"modified app", "deleted old"}},
	} {
		holds := Holds{Named: test.named}
		holds.AddWritten(test.root, test.binds)
		require.ElementsMatch(t, test.want, files(dryRun(t, from, to, holds)), test.name)
	}
}

func TestOddNames(t *testing.T) {
	names := []string{"*", `back\slash`, `both\*`, "[x]", "new\nline", " space ", "\xff", "- é", `\#012`, "x"}
	from, to := folder(t), folder(t, names...)
	for _, held := range names {
		var want []string
		for _, name := range names {
			if name != held {
				want = append(want, "deleted "+name)
			}
		}
		require.ElementsMatch(t, want, files(dryRun(t, from, to, Holds{Held: map[string]Reason{held: Written}})), "%q", held)
	}
}

func TestGitIgnored(t *testing.T) {
	from := folder(t, ".gitignore=\ufeffuploads/\r\n*.log\r\n!keep.log\r\ncache/*\r\n!cache/.gitkeep\r\ndist\r\nlogs\r\n",
		"a.log", "keep.log", "forced.log", "cache/.gitkeep", "cache/x", "dist/a.log", "dist/.gitignore=map", "dist/map", "sub/.gitignore=db", "sub/db", "mine")
	to := folder(t, "uploads/photo", "old", "link/file", ":odd.log")
	require.NoError(t, os.Symlink("sub", filepath.Join(from, "link")))
	held := func(dir string, named ...string) []string {
		holds := Holds{Named: named}
		ignored, err := GitIgnored(t.Context(), dir, dryRun(t, dir, to, holds))
		require.NoError(t, err)
		holds.AddIgnored(ignored)
		return holds.Paths()
	}
	require.Equal(t, []string{":odd.log", "a.log", "cache/x", "dist", "forced.log", "sub/db", "uploads"}, held(from))

	setUp := exec.Command("sh", "-ec", `git init -q; git add -f forced.log; mkdir -p .git/info .git/logs; echo mine >>.git/info/exclude
		git config core.fsmonitor "touch $PWD/ran"`)
	setUp.Dir = from
	require.NoError(t, setUp.Run())
	require.Equal(t, []string{":odd.log", "a.log", "cache/x", "mine", "sub/db", "uploads"}, held(from, "dist"))
	require.Equal(t, []string{":odd.log", "db", "uploads"}, held(filepath.Join(from, "sub")), "the rules above a subfolder count")
	require.Equal(t, []string{"map"}, held(filepath.Join(from, "dist")), "an ignored folder is copied when it is the source")
	require.NoFileExists(t, filepath.Join(from, "ran"))
}
