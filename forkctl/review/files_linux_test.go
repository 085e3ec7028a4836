package review

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestHolds(t *testing.T) {
	f := newFixture(t, `put was-text a; put scripts/hooks a; ln -s scripts/hooks Rediaccfile; put .git/HEAD a`, `
		for name in plain web/BULKHEADFILE docker-compose.prod.yml Dockerfile.dev .env .env.local db.env data/row scripts/hooks suid .git/HEAD .git/x sub/.GIT/x; do put $name b; done
		put stack.txt 'name: x\r\nservices:\r\n'; put recipe '# build\nARG A\nFROM scratch\n'; put tool.py 'from os import path\n'
		put was-text 'a\0'; chmod u+s suid; ln -s /etc/passwd link; mkfifo pipe; truncate -s 1T sparse
		yes | head -n 600000 > long; head -c 12M /dev/zero | tr "\0" "\1" > controls`)
	holds := map[string]Hold{}
	for _, c := range f.compare("data").Changes {
		holds[c.Path] = c.Hold
	}
	f.equal(map[string]Hold{
		"plain": "", "tool.py": "", "web": "", "sub": "", "web/BULKHEADFILE": HookFile, "scripts/hooks": HookFile,
		"docker-compose.prod.yml": ComposeFile, "stack.txt": ComposeFile, "Dockerfile.dev": Dockerfile, "recipe": Dockerfile,
		".env": EnvFile, ".env.local": EnvFile, "db.env": EnvFile, "data": Written, "data/row": Written, "suid": SetID,
		"link": Symlink, "was-text": Obscured, "sparse": TooLarge, "long": TooLarge, "controls": TooLarge,
		"pipe": Special, ".git": Git, "sub/.GIT": Git,
	}, holds)
}

func bytesRead(f fixture) (count int64) {
	counters, err := os.ReadFile("/proc/self/io")
	f.must(err)
	_, err = fmt.Sscanf(string(counters), "rchar: %d", &count)
	f.must(err)
	return count
}

func TestOnlyTouchedFilesAreRead(t *testing.T) {
	f := newFixture(t, `truncate -s 8M a b c; truncate -s 1T huge`, `rm c; truncate -s 8M c`)
	before := bytesRead(f)
	f.equal([]string(nil), paths(f.compare().Changes))
	f.equal(int64(16), (bytesRead(f)-before)>>20) // Both sides of c.
}

func TestDeepTreeIsOneEntry(t *testing.T) {
	f := newFixture(t, "", `mkdir -p `+strings.Repeat("d/", 1000)+`; put z a`)
	changes := f.compare().Changes
	f.equal(maxDepth+1, len(changes))
	f.equal(TooDeep, changes[maxDepth-1].Hold)
	f.equal("z", changes[maxDepth].Path)
}

func TestDigestCoversAllThatTravels(t *testing.T) {
	f := newFixture(t, "", "")
	seen := map[string]bool{}
	for _, change := range []string{"", "put a 1", "put a 2", "chmod 600 a", "mv a b", "truncate -s 1T b", "truncate -s 2T b"} {
		f.sh(f.after, change)
		digest := f.compare().Digest("guid")
		f.equal(false, seen[digest])
		f.equal(digest, f.compare().Digest("guid"))
		seen[digest] = true
	}
	f.equal(false, seen[f.compare().Digest("other")])
}

func TestChoose(t *testing.T) {
	f := newFixture(t, `put old/.env a; put old/x a; ln -s /etc link`,
		`rm -r old link; put link/passwd a; put new/Dockerfile a; put app/main a; put app/data/row a; put page a; put .git/x a`)
	files := f.compare("app", "app/data")
	for named, want := range map[string]string{
		"":               "old/x page",
		".":              "old/x page",
		"new":            "",
		"new/Dockerfile": "new new/Dockerfile",
		"old old/.env":   "old old/.env old/x",
		"app":            "app app/main",
		"app/data":       "app app/data app/data/row",
		"link/passwd":    "",
		"link":           "link link/passwd",
		". app/data/row": "app app/data app/data/row old/x page",
	} {
		choice, err := files.Choose(strings.Fields(named), nil)
		f.must(err)
		if got := strings.Join(paths(choice.Taken), " "); got != want {
			t.Errorf("naming %q takes %q, want %q", named, got, want)
		}
	}
	choice, err := files.Choose(nil, []string{"page"})
	f.must(err)
	f.equal([]string{"old/x"}, paths(choice.Taken))
	for _, named := range []string{".git", ".git/x", "pag", "../page", "/page"} {
		if _, err := files.Choose([]string{named}, nil); !errors.Is(err, ErrBadPath) {
			t.Errorf("naming %q: %v", named, err)
		}
	}
}

func TestHiddenCharactersShow(t *testing.T) {
	f := fixture{T: t}
	f.equal("# a<CR>evil() <U+001B>[2J<U+202E><FF>\té\n", Visible("# a\revil() \x1b[2J\u202e\xff\té\n"))
	for name, shown := range map[string]string{"a b/é": "a b/é", "a\nb": `"a\nb"`, `"a"`: `"\"a\""`, "a ": `"a "`, "\xff": `"\xff"`} {
		f.equal(shown, Quote(name))
		f.equal(name, Unquote(shown))
	}
}

func TestFilesOfAnyNameAreHeldForWhatTheyStandFor(t *testing.T) {
	f := newFixture(t, `
		put compose.yaml 'include: [{path: db/stack, env_file: db/included}]\r\nx: &files [vars, {path: ../out}, {path: /repo/long, required: false}]\r
services: {a: {env_file: *files, image: plain}, b: {env_file: ["stage-${STAGE}.txt", "${FILE:-default}", "${ANY}", current/linked]}}'
		put db/stack 'services: {db: {env_file: settings}}'; put .env 'COMPOSE_FILE=compose.yaml:extra\n'; put extra 'services: {c: {env_file: more}}'
		put lib/hooks 'up() { docker compose --env-file "my flags" up; kubectl -f other.yml; }'; ln -s /repo/lib scripts; ln -s scripts/hooks hop; ln -s hop Bulkheadfile
		mkdir v1; ln -s v1 current`, `
		for name in vars long db/included db/settings stage-prod.txt default v1/linked more 'my flags' lib/hooks plain settings other.yml; do put "$name" A=1; done
		printf 'services: {}' | iconv -t UTF-16 >wide`)
	holds := map[Hold][]string{}
	for _, c := range f.compare().Changes {
		holds[c.Hold] = append(holds[c.Hold], c.Path)
	}
	f.equal(map[Hold][]string{
		EnvFile:  {"db/included", "db/settings", "default", "long", "more", "my flags", "stage-prod.txt", "v1/linked", "vars"},
		HookFile: {"lib/hooks"}, ComposeFile: {"wide"}, "": {"other.yml", "plain", "settings"},
	}, holds)
}
