package secretsfs

import (
	"encoding/base64"
	"testing"

	"github.com/stretchr/testify/require"
)

// fork makes a fork's state and draws its stand-ins, as its preparation does.
func fork(t *testing.T, s *Store, origin Origin, id string, found map[string]string) State {
	t.Helper()
	require.NoError(t, s.Fork(origin, id))
	require.NoError(t, s.Update(id, func(state *State) error {
		state.DrawStandIns(found)
		state.Scrub.Done = true
		return nil
	}))
	return load(t, s, id)
}

func set(t *testing.T, s *Store, id string, state State) {
	t.Helper()
	require.NoError(t, s.Update(id, func(stored *State) error { *stored = state; return nil }))
}

func TestWhatAForkGets(t *testing.T) {
	s := newStore(t)
	set(t, s, "grand", State{Secrets: map[string]Secret{
		"FILE":    {Mode: AsFile, Value: Value("canary-one\n")},
		"URL":     envSecret("postgres://shop:canary-one@db/shop"),
		"TEST":    {Mode: AsEnv, Value: Value("canary-two"), ForkValue: Value("test key")},
		"RANDOM":  {Mode: AsEnv, Value: Value("canary-three"), ForkRandom: true},
		"EMPTY":   {Mode: AsEnv, Value: Value("canary-four"), ForkEmpty: true},
		"SCOPED":  {Mode: AsEnv, Value: Value("canary-five"), ForkValue: Value("canary-five"), ForkHosts: []string{"example.com"}},
		"APP_KEY": {Mode: AsEnv, Value: Value("inherited-key"), ForkInherit: true},
	}})
	state := fork(t, s, Origin{ID: "grand", At: "grand"}, "fork", map[string]string{"canary-six": "TOKEN"})

	replacements := state.Replacements()
	require.Len(t, replacements, 7)
	for real, standIn := range replacements {
		require.Contains(t, real, "canary")
		require.NotContains(t, standIn, "canary")
		require.Len(t, standIn, len(real))
	}
	for key, want := range map[string]string{
		"FILE": replacements["canary-one"] + "\n", "URL": "postgres://shop:" + replacements["canary-one"] + "@db/shop",
		"TEST": "test key", "EMPTY": "", "SCOPED": "BULKHEAD_SECRET_SCOPED.ref", "APP_KEY": "inherited-key",
	} {
		require.Equal(t, want, string(state.delivered(key)), key)
	}
	require.Len(t, state.delivered("RANDOM"), 26)
	require.Equal(t, []string{"EMPTY"}, state.Empty())
	require.NotContains(t, state.Secrets, "FILE")

	state.DrawStandIns(map[string]string{"canary-six": "TOKEN"})
	require.Equal(t, replacements, state.Replacements(), "a second draw changes nothing")

	child := fork(t, s, Origin{ID: "fork", At: "fork"}, "child", nil)
	for _, key := range []string{"FILE", "URL", "TEST", "EMPTY", "SCOPED", "APP_KEY"} {
		require.Equal(t, string(state.delivered(key)), string(child.delivered(key)), key)
	}
	require.NotEqual(t, state.delivered("RANDOM"), child.delivered("RANDOM"))
	require.NotEqual(t, s.Digest(state, "TEST"), s.Digest(child, "TEST"))
	for id, holds := range map[string]bool{"fork": true, "child": false} {
		plain, err := s.vault.unseal(statePrefix + id)
		require.NoError(t, err)
		if encoded := base64.StdEncoding.EncodeToString([]byte("canary-six")); holds {
			require.Contains(t, string(plain), encoded)
		} else {
			require.NotContains(t, string(plain), encoded)
		}
	}
}

func TestAForkOfACheckpoint(t *testing.T) {
	s := newStore(t)
	set(t, s, "old", State{Masks: []string{"old.key"}, Secrets: map[string]Secret{"GONE": envSecret("canary-gone"), "KEY": envSecret("canary-then")}})
	set(t, s, "grand", State{Masks: []string{"acme.json"}, Secrets: map[string]Secret{"KEY": envSecret("canary-now")}})
	require.NoError(t, s.Fork(Origin{ID: "grand", At: "old"}, "stopped"))
	state := fork(t, s, Origin{ID: "stopped", At: "stopped", Unprepared: true}, "fork", nil)

	replacements := state.Replacements()
	require.Len(t, replacements, 3)
	require.Equal(t, replacements["canary-then"], string(state.delivered("KEY")), "its databases have the old password")
	require.Equal(t, replacements["canary-gone"], string(state.delivered("GONE")))
	require.Equal(t, []string{"acme.json", "old.key"}, state.Scrub.Masks)
}

func TestAForkExportsItsStandInsAndNoScopedKey(t *testing.T) {
	grand := State{Secrets: map[string]Secret{"PASSWORD": {Mode: AsEnv, Value: Value("Kq7vN2xWm9Lp4Rt8")}}}
	require.Equal(t, grand.Secrets, grand.Exportable())
	fork := forkOf(grand, grand, Origin{Grand: true})
	fork.DrawStandIns(nil)
	fork.Secrets["MODEL"] = Secret{Mode: AsEnv, Value: Value("real"), Hosts: []string{"example.com"}}
	require.Equal(t, map[string]Secret{"PASSWORD": {Mode: AsEnv, Value: Value(fork.Drawn()[0])}}, fork.Exportable())
}
