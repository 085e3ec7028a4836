package review

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"bulkhead/internal/testhost"
)

// fixture is a starting point, a fork and a parent. The fork shares inodes with
// the starting point, as a clone does, so its files are replaced and not edited.
type fixture struct {
	*testing.T
	before, after, parent, stage string
}

func emptyFixture(t *testing.T) fixture {
	dir := t.TempDir()
	f := fixture{t, dir + "/before", dir + "/after", dir + "/parent", dir + "/stage"}
	f.sh(dir, "mkdir before after parent")
	return f
}

func newFixture(t *testing.T, start, change string) fixture {
	f := emptyFixture(t)
	f.sh(f.before, start+"\ncp -alT . ../after; cp -aT . ../parent")
	f.sh(f.after, change)
	return f
}

func (f fixture) sh(dir, script string) {
	f.Helper()
	testhost.Shell(f, dir, `umask 022; put() { mkdir -p "$(dirname "$1")"; rm -f "$1"; printf "$2" > "$1"; }; `+script)
}

func (f fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f fixture) open(dir string) Tree {
	tree, err := OpenTree(dir)
	f.must(err)
	f.Cleanup(func() { tree.Close() })
	return tree
}

func (f fixture) compare(written ...string) *Files {
	files, err := Compare(f.Context(), Sides{Before: f.open(f.before), After: f.open(f.after), Frozen: time.Now().Add(time.Hour), Written: written})
	f.must(err)
	return files
}

func (f fixture) plan(files *Files, named ...string) (*Plan, error) {
	history, err := ReadHistory(f.stage + ".history")
	f.must(err)
	values := []string{"standin-0123"}
	files, err = files.Against(f.Context(), f.open(f.parent), history, StandIns{Values: values, Named: named})
	f.must(err)
	choice, err := files.Choose(named, nil)
	f.must(err)
	return files.Plan(f.Context(), choice.Taken, f.open(f.parent), StandIns{Values: values})
}

// arm gets an apply as far as its first change to the parent.
func (f fixture) arm(files *Files, named ...string) {
	f.Helper()
	plan, err := f.plan(files, named...)
	f.must(err)
	f.must(plan.Record(f.stage + ".history"))
	f.must(plan.Stage(f.Context(), f.stage))
	f.must(Arm(f.stage))
}

// listing gives each path its mode and content.
func (f fixture) listing(dir string) map[string]string {
	found := map[string]string{}
	f.must(filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == dir {
			return err
		}
		content, _ := os.Readlink(path)
		if info.Mode().IsRegular() {
			var data []byte
			data, err = os.ReadFile(path)
			content = string(data)
		}
		found[path[len(dir)+1:]] = fmt.Sprintf("%v %q", info.Mode(), content)
		return err
	}))
	return found
}

func (f fixture) equal(want, got any) {
	f.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		f.Fatalf("-want +got:\n%s", diff)
	}
}

func paths(changes []Change) (names []string) {
	for _, c := range changes {
		names = append(names, c.Path)
	}
	return names
}
