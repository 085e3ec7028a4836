package review

import (
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
)

func (f fixture) apply(named ...string) {
	f.Helper()
	f.arm(f.compare(), named...)
	f.must(Settle(f.stage, f.parent))
}

func TestAnyStateCanFollowAnother(t *testing.T) {
	eachSeed(t, func(f fixture) {
		for round := range uint64(3) {
			history, err := ReadHistory(f.stage + ".history")
			f.must(err)
			all, err := f.compare().Against(f.Context(), f.open(f.parent), history, StandIns{})
			f.must(err)
			f.apply(paths(all.Changes)...)
			f.equal(f.listing(f.after), f.listing(f.parent))
			f.must(os.RemoveAll(f.after))
			f.must(os.Mkdir(f.after, 0o755))
			f.grow(f.after, rand.New(rand.NewPCG(round, uint64(len(all.Changes)))), 2)
		}
	})
}

func TestLaterApplies(t *testing.T) {
	f := newFixture(t, `put conf 'a\nKEY=standin-0123\n'; put page old`, `put conf 'b\nKEY=standin-0123\n'; put page one; put added one`)
	f.sh(f.parent, "sed -i s/standin-0123/REAL-VALUE-1/ conf")
	f.apply()
	again, err := f.plan(f.compare())
	f.must(err)
	f.equal([]string(nil), paths(again.Changes))

	// What the diff no longer shows is taken back only when it is named.
	f.sh(f.after, `put conf 'c\nKEY=standin-0123\nd\n'; put page two; rm added`)
	f.apply()
	f.sh(f.parent, `test "$(cat conf page added | tr '\n' ,)" = c,KEY=REAL-VALUE-1,d,twoone`)
	f.sh(f.after, `put conf 'a\nKEY=standin-0123\n'`)
	f.apply("added", "conf")
	f.sh(f.parent, `test ! -e added -a "$(tr '\n' , <conf)" = a,KEY=REAL-VALUE-1,`)

	f.sh(f.parent, "put page own")
	f.sh(f.after, "put page three")
	_, err = f.plan(f.compare())
	if conflict, ok := errors.AsType[*ConflictError](err); !ok || !slices.Equal(conflict.Paths, []string{"page"}) {
		t.Fatalf("got %v, want a conflict", err)
	}
}

func TestARehearsalAfterAnApply(t *testing.T) {
	f := newFixture(t, `put conf 'a\nKEY=standin-0123\n'`, `put conf 'b\nKEY=standin-0123\n'`)
	f.sh(f.parent, "sed -i s/standin-0123/REAL-VALUE-1/ conf")
	f.apply()
	f.sh(f.parent, "sed -i s/REAL-VALUE-1/its-stand-in/ conf")
	f.sh(f.after, `put conf 'c\nKEY=standin-0123\n'`)
	f.apply()
	f.sh(f.parent, `test "$(tr '\n' , <conf)" = c,KEY=its-stand-in,`)

	f.sh(f.parent, "sed -i s/^c/x/ conf")
	f.sh(f.after, `put conf 'd\nKEY=standin-0123\n'`)
	if _, err := f.plan(f.compare()); !errors.As(err, new(*ConflictError)) {
		t.Fatalf("got %v, want a conflict", err)
	}
}
