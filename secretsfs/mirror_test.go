package secretsfs

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAMirrorKeepsItsStandInsAcrossRefreshes(t *testing.T) {
	const stored, found, key = "Kq7vN2xWm9Lp4Rt8", "Hb3sT6yZc1Df5Gj0", "Zp4Xw8Qn2Ls6Vb0T"
	grand := State{Secrets: map[string]Secret{"PASSWORD": {Mode: AsEnv, Value: Value(stored)}}}
	refresh := func(previous State) State {
		next := mirrorOf(previous, grand, nil)
		next.DrawStandIns(map[string]string{found: "TOKEN", key: "APP_KEY"})
		return next
	}
	first := refresh(State{})
	assert.Len(t, first.Replacements(), 3)
	second := refresh(first)
	assert.Equal(t, first.Replacements(), second.Replacements())
	assert.Equal(t, first.delivered("PASSWORD"), second.delivered("PASSWORD"))
	assert.Len(t, refresh(second).StandIns, len(second.StandIns))

	second.Secrets["APP_KEY"] = Secret{Mode: AsEnv, Value: Value(key), ForkInherit: true}
	third := refresh(second)
	assert.NotContains(t, third.Replacements(), key)
	assert.Contains(t, third.Replacements(), found)
}

func TestAMirrorLosesWhatItsGrandWithdraws(t *testing.T) {
	grand := State{Accepted: []string{"grands"}, Secrets: map[string]Secret{"PAY": {Mode: AsEnv, ForkValue: Value("test"), ForkHosts: []string{"example.com"}}}}
	first := mirrorOf(State{}, grand, nil)
	first.Secrets["OWN"], first.Accepted, first.Masks = Secret{Mode: AsEnv, Value: Value("own")}, append(first.Accepted, "own"), []string{"tls.key"}
	second := mirrorOf(first, grand, nil)
	assert.Len(t, second.Secrets, 2)
	assert.Equal(t, []string{"grands", "own"}, second.Accepted)
	assert.Equal(t, []string{"tls.key"}, second.ForScrub().Masks)

	third := mirrorOf(second, State{}, nil)
	assert.Equal(t, map[string]Secret{"OWN": first.Secrets["OWN"]}, third.Secrets)
	assert.Equal(t, []string{"own"}, third.Accepted)
}
