package seed

import (
	"testing"

	"github.com/stretchr/testify/require"

	"bulkhead/internal/testhost"
)

func TestWorktreeArrivesWithItsRepository(t *testing.T) {
	const setUp = `export GIT_{AUTHOR,COMMITTER}_{NAME=a,EMAIL=a@example.com}; git() { command git -c protocol.file.allow=always "$@"; }
		git init -q lib; git -C lib commit -q --allow-empty -m lib
		git init -q main; cd main; echo 1 >file; git add file; git submodule -q add ../lib; git commit -qm first; git clone -q --bare . ../bare
		for from in . ../bare; do
			git -C $from worktree add -q -b topic "$PWD/../of-$(basename "$(realpath $from)")"
		done
		for tree in ../of-*; do (cd $tree; git commit -q --allow-empty -m second; echo 2 >staged; git add staged; echo 3 >file); done
		git -C ../of-main submodule -q update --init
		mkdir ../forged; cp ../of-main/.git ../forged/`
	const state = `git status --short --branch; git log --format=%H; git submodule status; git fsck --no-dangling --no-progress; git rev-parse --show-prefix`
	src := t.TempDir()
	testhost.Shell(t, src, setUp)
	want, copies := map[string]string{}, t.TempDir()
	for _, name := range []string{"of-main", "of-bare", "main/lib", "forged"} {
		testhost.Shell(t, copies, "mkdir -p "+name)
		stream, _ := pack(t, src+"/"+name)
		_, err := unpack(t, stream, copies+"/"+name)
		require.NoError(t, err)
		want[name] = testhost.Shell(t, src+"/"+name, state)
	}
	testhost.Shell(t, src, "rm -rf ./*")
	testhost.Shell(t, copies, "test -f forged/.git")
	delete(want, "forged")
	for name := range want {
		require.Equal(t, want[name], testhost.Shell(t, copies+"/"+name, state), name)
	}
}
