package fault

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestExplain(t *testing.T) {
	busy := New(Busy, "is busy").Try("Look", "status", Repo)
	for name, c := range map[string]struct {
		err        error
		repo, want string
		code       Code
	}{
		"a plain error":               {errors.New("broken"), "shop", "broken", Failed},
		"a wrapped sentinel":          {fmt.Errorf("the image %w", busy), "shop", "the image is busy. Look: status shop", Busy},
		"an error about another repo": {InRepo("a b", busy), "shop", `repo "a b" is busy. Look: status 'a b'`, Busy},
		"no repo to name":             {busy, "", "is busy. Look", Busy},
		"a failed undo":               {errors.Join(busy, errors.New("not undone")), "shop", "is busy; not undone. Look: status shop", Busy},
		"a whole message":             {errors.Join(Errorf(Denied, "no").Try("Ask", Repo), busy), "shop", "no. Ask: " + Repo, Denied},
	} {
		got := Explain(c.err, c.repo)
		assert.Equal(t, c.want, got.Sentence(), name)
		assert.Equal(t, c.code, got.Code, name)
		got.Try("A remedy that must not reach the sentinel")
	}
	assert.Len(t, busy.Next.Options, 1)
}
