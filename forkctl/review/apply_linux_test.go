package review

import (
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"bulkhead/internal/testhost"
	"bulkhead/internal/tree"
)

// grow fills a folder with odd names and contents, which two calls will partly share.
func (f fixture) grow(dir string, random *rand.Rand, depth int) {
	lines := []string{"a\n", "b\n", "\n", "c\r\n", "-- x\n", "++ y\n", "@@ -1 +1 @@\n", "\\ No newline\n", "é", "\x1b[2J\n"}
	for _, name := range []string{"a", "a b", "end ", "é\"\\", "new\nline", "\xff"} {
		path := filepath.Join(dir, name)
		switch kind := random.IntN(10); {
		case kind < 2:
		case kind < 4 && depth > 0:
			f.must(os.Mkdir(path, 0o700|os.FileMode(random.IntN(2))*0o55))
			f.grow(path, random, depth-1)
		case kind == 4:
			f.must(os.Symlink("target"+strconv.Itoa(random.IntN(2)), path))
		default:
			content := []byte([]string{"", "", "", "", "\x00", "\xe9\n"}[random.IntN(6)])
			for i := range random.IntN(3) * 20 {
				if content = append(content, strconv.Itoa(i)+"\n"...); random.IntN(12) == 0 {
					content = append(content, lines[random.IntN(len(lines))]...)
				}
			}
			f.must(os.WriteFile(path, append(content, []string{"", "end"}[random.IntN(2)]...), 0o644|os.FileMode(random.IntN(2))*0o111))
		}
	}
}

func randomFixture(t *testing.T, seed uint64) fixture {
	f, random := emptyFixture(t), rand.New(rand.NewPCG(seed, 0))
	f.grow(f.before, random, 2)
	f.grow(f.after, random, 2)
	f.sh(f.before, "cp -aT . ../parent")
	return f
}

func eachSeed(t *testing.T, test func(fixture)) {
	for seed := range uint64(25) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) { test(randomFixture(t, seed)) })
	}
}

func TestGitTakesThePatch(t *testing.T) {
	eachSeed(t, func(f fixture) {
		files := f.compare()
		var patch strings.Builder
		for _, c := range files.Changes {
			part, err := files.Patch(c)
			f.must(err)
			patch.WriteString(part)
		}
		f.must(os.WriteFile(f.stage, []byte(patch.String()), 0o600))
		// Git knows no empty folders.
		f.sh(f.parent, "find . -mindepth 1 -type d -empty -delete; GIT_CEILING_DIRECTORIES=${PWD%/*} git apply --allow-empty ../stage")
		want, got := f.listing(f.after), f.listing(f.parent)
		for _, listing := range []map[string]string{want, got} {
			maps.DeleteFunc(listing, func(_, what string) bool { return what[0] == 'd' })
		}
		f.equal(want, got)
	})
}

// advance leaves things as a process would that died after so many steps.
func (f fixture) advance(steps int) {
	t, err := openTransfer(f.stage, f.parent)
	f.must(err)
	defer t.close()
	for i, s := range t.Steps[:min(steps, len(t.Steps))] {
		f.must(t.forward(s, strconv.Itoa(i)))
	}
}

func TestApplyIsFinishedOrUndoneFromAnyStep(t *testing.T) {
	eachSeed(t, func(f fixture) {
		last := filepath.Join(f.parent, "\xff\xff")
		f.must(os.WriteFile(filepath.Join(f.after, "\xff\xff"), nil, 0o644))
		files := f.compare()
		named, steps := paths(files.Changes), len(files.Changes)
		cut := rand.New(rand.NewPCG(uint64(steps), 0)).IntN(steps)

		f.arm(files, named...)
		f.advance(cut)
		f.must(os.WriteFile(last, []byte("the parent's"), 0o644))
		if err := Settle(f.stage, f.parent); !errors.As(err, new(*ConflictError)) || errors.Is(err, ErrHalfApplied) {
			f.Fatalf("got %v, want a conflict", err)
		}
		f.must(os.Remove(last))
		f.equal(f.listing(f.before), f.listing(f.parent))

		f.arm(files, named...)
		for step := range cut + 1 {
			f.advance(step)
		}
		f.must(Settle(f.stage, f.parent))
		f.equal(f.listing(f.after), f.listing(f.parent))
		again, err := f.plan(files, named...)
		f.must(err)
		f.equal([]string(nil), paths(again.Changes))
	})
}

func TestParentsChangesAreNeverLost(t *testing.T) {
	for _, meddling := range []string{
		"echo more >> dir/edited", "chmod 600 dir/edited", "rm dir/edited", "rm dir/edited; mkfifo dir/edited",
		"echo more >> deleted", "put dir/added mine", "ln -s ../../outside/x dir/added", "put replaced/mine a",
		"cp -aT dir ../outside; rm -r dir; ln -s ../outside dir",
	} {
		for _, when := range []string{"before", "during"} {
			t.Run(when+" "+meddling, func(t *testing.T) {
				f := newFixture(t, "mkdir ../outside; put dir/edited a; put deleted a; put replaced/x a", "put a 1; put dir/edited b; put dir/added b; rm -r deleted replaced; put replaced b")
				files := f.compare()
				if when == "during" {
					f.arm(files)
				}
				f.sh(f.parent, meddling)
				parent, outside := f.listing(f.parent), f.listing(filepath.Join(f.parent, "../outside"))
				err := Settle(f.stage, f.parent)
				if when == "before" {
					_, err = f.plan(files)
				}
				if !errors.As(err, new(*ConflictError)) {
					t.Fatalf("got %v, want a conflict", err)
				}
				f.equal(parent, f.listing(f.parent))
				f.equal(outside, f.listing(filepath.Join(f.parent, "../outside")))
			})
		}
	}
}

func TestFolderWithTheParentsFilesStays(t *testing.T) {
	f := newFixture(t, "put dir/sub/x a", "rm -r dir")
	f.sh(f.parent, "put dir/sub/mine a")
	f.arm(f.compare())
	f.must(Settle(f.stage, f.parent))
	f.sh(f.parent, "test -e dir/sub/mine -a ! -e dir/sub/x")
}

func TestStageThatWasNotArmedChangesNothing(t *testing.T) {
	f := newFixture(t, "", "put a 1; truncate -s 15T sparse")
	plan, err := f.plan(f.compare(), "sparse")
	f.must(err)
	if err := plan.Stage(t.Context(), f.stage); !errors.Is(err, ErrNoRoom) {
		t.Fatalf("got %v, want no room", err)
	}
	f.must(Settle(f.stage, f.parent))
	plan, err = f.plan(f.compare())
	f.must(err)
	f.must(plan.Stage(t.Context(), f.stage))
	f.must(Settle(f.stage, f.parent))
	f.sh(f.parent, "test ! -e a -a ! -e ../stage")
}

func TestACLsAreTheParents(t *testing.T) {
	f := newFixture(t, `put shared/listed old; put shared/plain old; chmod 750 shared/listed`,
		`put shared/listed new; put shared/plain new; put shared/sub/added new; put added new; chmod 750 shared/{listed,sub,sub/added} added`)
	f.must(unix.Setxattr(f.parent+"/shared/listed", string(tree.AccessACL), []byte(testhost.ACL(33)), 0))
	f.must(unix.Setxattr(f.parent+"/shared", string(tree.DefaultACL), []byte(testhost.ACL(34)), 0))
	f.must(unix.Setxattr(f.after+"/added", string(tree.AccessACL), []byte(testhost.ACL(35)), 0))
	f.arm(f.compare())
	f.must(Settle(f.stage, f.parent))
	f.equal(f.listing(f.after), f.listing(f.parent))
	inherited := testhost.ACL(34)
	for name, want := range map[string][2]string{
		"shared/listed": {testhost.ACL(33)}, "shared/plain": {}, "added": {}, "shared/sub": {inherited, inherited}, "shared/sub/added": {inherited},
	} {
		for i, kind := range []tree.ACL{tree.AccessACL, tree.DefaultACL} {
			got, err := f.open(f.parent).acl(name, kind)
			if err != nil || string(got) != want[i] {
				t.Errorf("%s has the %s %x (%v), want %x", name, kind, got, err, want[i])
			}
		}
	}
}
