package secretsfs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

func newStore(t *testing.T) *Store {
	t.Helper()
	dir := t.TempDir()
	vault, err := OpenVault(filepath.Join(dir, "keys"), filepath.Join(dir, "host.key"))
	if err != nil {
		t.Fatal(err)
	}
	return NewStore(vault)
}

func put(s *Store, id, key string, claim Precondition, secret Secret) error {
	return s.UpdateIf(id, key, claim, func(state *State) error { state.Secrets[key] = secret; return nil })
}

func envSecret(value string) Secret { return Secret{Mode: AsEnv, Value: Value(value)} }

func knowing(value string) Precondition { return Precondition{Current: new(Value(value))} }

func load(t *testing.T, s *Store, id string) State {
	t.Helper()
	state, err := s.Load(id)
	if err != nil {
		t.Fatal(err)
	}
	return state
}

func expect(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestPreconditions(t *testing.T) {
	s := newStore(t)
	expect(t, put(s, "a", "K", Precondition{}, envSecret("one")), ErrUnconditional)
	expect(t, put(s, "a", "K", knowing("x"), envSecret("one")), ErrNoSecret)
	expect(t, put(s, "a", "K", knowing(""), envSecret("one")), nil)
	expect(t, put(s, "a", "K", knowing(""), envSecret("two")), ErrSecretExists)
	expect(t, put(s, "a", "K", knowing("one"), envSecret("two")), nil)
	for i := range guessBurst {
		expect(t, put(s, "a", "K", knowing(fmt.Sprint(i)), envSecret("three")), ErrWrongCurrent)
	}
	expect(t, put(s, "a", "K", knowing("two"), envSecret("three")), ErrTooManyGuesses)
	if got := load(t, s, "a").Secrets["K"].Value; string(got) != "two" {
		t.Fatalf("a refused write left %q", string(got))
	}
	expect(t, put(s, "a", "K", Precondition{Rotate: true}, envSecret("three")), nil)
}

func TestOneOfFiftyWritersWins(t *testing.T) {
	s := newStore(t)
	expect(t, put(s, "a", "K", knowing(""), envSecret("old")), nil)
	var winners atomic.Int32
	var winner string
	var all sync.WaitGroup
	for i := range 50 {
		all.Go(func() {
			if put(s, "a", "K", knowing("old"), envSecret(fmt.Sprint("new", i))) == nil && winners.Add(1) == 1 {
				winner = fmt.Sprint("new", i)
			}
		})
	}
	all.Wait()
	if winners.Load() != 1 {
		t.Fatalf("%d writers won", winners.Load())
	}
	expect(t, put(s, "a", "K", knowing(winner), envSecret("next")), nil) // The losers did not use up the guesses.
}

func TestValuesThatCannotArriveAreRefused(t *testing.T) {
	s := newStore(t)
	for name, secret := range map[string]Secret{
		"empty": envSecret(""), "NUL": envSecret("canary\x00"), "not UTF-8": envSecret("canary\xff"),
		"long": envSecret(strings.Repeat("x", MaxEnvSize+1)), "no mode": {Value: Value("canary")},
		"large": {Mode: AsFile, Value: make(Value, MaxFileSize+1)}, "fork value": {Mode: AsEnv, Value: Value("x"), ForkValue: Value("canary\x00")},
	} {
		if err := put(s, "a", "K", knowing(""), secret); !errors.Is(err, ErrBadSecret) || strings.Contains(err.Error(), "canary") {
			t.Errorf("%s: %v", name, err)
		}
	}
	expect(t, put(s, "a", "../K", knowing(""), envSecret("x")), ErrBadSecret)
	expect(t, put(s, "a", "K", knowing(""), Secret{Mode: AsFile, Value: make(Value, MaxFileSize)}), nil)
	if text := fmt.Sprintf("%v %+v %#v", envSecret("canary"), envSecret("canary"), envSecret("canary")); strings.Count(text, "[secret]") != 6 {
		t.Errorf("a secret prints as %s", text)
	}
}

func TestCopyAndRemove(t *testing.T) {
	s := newStore(t)
	expect(t, put(s, "a", "K", knowing(""), envSecret("canary")), nil)
	expect(t, put(s, "b", "OTHER", knowing(""), envSecret("x")), nil)
	expect(t, s.Copy("a", "b"), nil)
	if a, b := load(t, s, "a"), load(t, s, "b"); !reflect.DeepEqual(a, b) || s.Digest(a, "K") != s.Digest(b, "K") || s.Digest(a, "K") == newStore(t).Digest(a, "K") {
		t.Error("a copy differs, or a digest does not depend on the host key")
	}
	sealed, _ := s.vault.path(statePrefix + "a")
	moved, _ := s.vault.path(statePrefix + "c")
	expect(t, os.Rename(sealed, moved), nil)
	if _, err := s.Load("c"); err == nil {
		t.Error("a file that was moved to another repo opened")
	}
	expect(t, errors.Join(s.Copy("a", "b"), s.Remove("c"), s.Remove("c")), nil)
	if left, _ := os.ReadDir(s.vault.dir); len(left) > 0 {
		t.Errorf("left: %v", left)
	}
}
