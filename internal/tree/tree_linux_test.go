package tree

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"bulkhead/internal/testhost"
)

func grow(t *testing.T, script string) Tree {
	t.Helper()
	dir := t.TempDir()
	testhost.Shell(t, dir, script)
	root, err := os.OpenRoot(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { root.Close() })
	return Tree{root, "/repo"}
}

func TestMatchFollowsLinksAsASandboxDoes(t *testing.T) {
	files := grow(t, `mkdir certs store other; touch store/a other/b other/key plain '[x]'; mkfifo certs/pipe
		ln -s ../store certs/live; ln -s /repo/other/b certs/absolute; ln -s . certs/self; ln -s loop certs/loop; ln -s /etc/passwd certs/out
		ln -s /repo/other current; ln -s plain 0; for i in $(seq 20); do ln -s $((i - 1)) $i; done`)
	for glob, want := range map[string]string{
		"certs": "other/b store/a", "cur*/key": "other/key", "current/k*": "other/key", "20": "plain", "[x]": "[x]",
		"certs/pipe": "", "certs/pipe/*": "", "absent/*": "", "certs/out": "refused", "certs/loop": "refused",
	} {
		var got []string
		err := files.Match(t.Context(), glob, func(e Entry) error { got = append(got, e.Path); return nil })
		if errors.Is(err, ErrLeadsOut) {
			got = []string{"refused"}
		} else if err != nil {
			t.Errorf("%s: %v", glob, err)
		}
		if slices.Sort(got); strings.Join(slices.Compact(got), " ") != want {
			t.Errorf("%s names %q, want %q", glob, got, want)
		}
	}
}

func TestHoldsReadsAcrossStridesAndNoHoles(t *testing.T) {
	files := grow(t, `head -c $((4 * 1024 * 1024 - 3)) /dev/zero >file; printf first >>file; truncate -s 1T file; printf last >>file`)
	var keys []string
	err := files.Find("file", func(e Entry) (err error) {
		keys, err = e.Holds(t.Context(), map[string][]byte{"A": []byte("first"), "B": []byte("last"), "C": []byte("absent")})
		return err
	})
	if err != nil || !slices.Equal(keys, []string{"A", "B"}) {
		t.Errorf("got %q, %v", keys, err)
	}
}

func TestWalkRefusesWhatIsTooDeep(t *testing.T) {
	files := grow(t, `mkdir -p a/`+strings.Repeat("d/", maxDepth-1)+` b/`+strings.Repeat("d/", maxDepth))
	for dir, want := range map[string]error{"a": nil, "b": ErrTooLarge} {
		if err := files.Walk(t.Context(), dir, func(Entry) error { return nil }); !errors.Is(err, want) {
			t.Errorf("%s: %v", dir, err)
		}
	}
}

func TestReplaceKeepsTheACLAndAddsNone(t *testing.T) {
	files := grow(t, `printf old | tee listed >plain`)
	err := errors.Join(
		unix.Setxattr(files.Name()+"/listed", string(AccessACL), []byte(testhost.ACL(33)), 0),
		unix.Setxattr(files.Name(), string(DefaultACL), []byte(testhost.ACL(34)), 0))
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"listed": testhost.ACL(33), "plain": ""} {
		if err := files.Replace(name, []byte("old"), []byte("new")); err != nil {
			t.Fatal(err)
		}
		got := make([]byte, 100)
		size, err := unix.Getxattr(files.Name()+"/"+name, string(AccessACL), got)
		if got = got[:max(0, size)]; string(got) != want {
			t.Errorf("%s has the ACL %x (%v), want %x", name, got, err, want)
		}
	}
}
