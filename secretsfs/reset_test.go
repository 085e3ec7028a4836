package secretsfs

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestResetTakesOnlyTheChosenValues(t *testing.T) {
	then, now := time.Unix(1, 0), time.Unix(2, 0)
	past := State{Masks: []string{"old.csv"}, KeepLogs: true, Accepted: []string{"withdrawn"}, Secrets: map[string]Secret{
		"SAME":    {Value: Value("same"), Updated: then, ForkInherit: true},
		"ROTATED": {Value: Value("leaked"), Updated: then, ForkValue: Value("old test key")},
		"REMOVED": {Value: Value("gone"), Updated: then, ForkInherit: true},
		"GUESSED": {Value: Value("bound"), Updated: then, Hosts: []string{"api.example.com"}},
	}}
	present := State{Masks: []string{"new.csv"}, Secrets: map[string]Secret{
		"SAME":    {Value: Value("same"), Updated: then},
		"ROTATED": {Value: Value("new"), Updated: now, ForkRandom: true},
		"GUESSED": {Value: Value("bound"), Updated: now},
		"ADDED":   {Value: Value("added"), Updated: now},
	}}
	differing := present.Differing(past)
	require.Equal(t, []string{"ADDED", "GUESSED", "REMOVED", "ROTATED"}, differing)

	masks := []string{"new.csv", "old.csv"}
	require.Equal(t, State{Masks: masks, Secrets: present.Secrets}, present.AfterReset(past, nil))
	back := present.AfterReset(past, differing)
	require.Equal(t, State{Masks: masks, Secrets: map[string]Secret{
		"SAME":    {Value: Value("same"), Updated: then},
		"ROTATED": {Value: Value("leaked"), Updated: then, ForkRandom: true},
		"REMOVED": {Value: Value("gone"), Updated: then},
		"GUESSED": past.Secrets["GUESSED"],
	}}, back)
	require.Equal(t, back, back.AfterReset(past, differing), "a reset that is repeated")
	require.Len(t, present.Secrets, 4)
}

func TestAResetPassesOverARemovedRuleForForks(t *testing.T) {
	past := State{Secrets: map[string]Secret{"PAY": {Mode: AsEnv, ForkValue: Value("test"), ForkHosts: []string{"example.com"}, Updated: time.Now()}}}
	require.Equal(t, []string{"PAY"}, State{}.Differing(past))
	require.NoError(t, State{}.AfterReset(past, []string{"PAY"}).Validate(true))
}
