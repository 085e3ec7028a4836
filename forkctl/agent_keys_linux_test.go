package forkctl

import (
	"testing"

	"github.com/stretchr/testify/require"

	"bulkhead/secretsfs"
)

func TestAHostStaysExclusiveWhenItsKeyIsReplaced(t *testing.T) {
	secrets := map[string]secretsfs.Secret{"OWN": {Value: secretsfs.Value("own")}}
	run := func(name, value string, hosts ...string) error {
		return replaceAgentKeys(secrets, map[string]string{name: value}, secretsfs.Secret{Hosts: hosts, Exclusive: true})
	}
	require.NoError(t, run("AGENT_KEY", "first", "a.example:443", "b.example:443"))
	require.NoError(t, run("AGENT_KEY", "second", "c.example:443"))
	require.NoError(t, run("AGENT_OTHER", "third", "a.example:443"))
	values := map[string]string{}
	for _, secret := range secrets {
		for _, host := range secret.Hosts {
			require.True(t, secret.Exclusive)
			require.NotContains(t, values, host)
			values[host] = string(secret.Value)
		}
	}
	require.Len(t, values, 3)
	require.Equal(t, "third", values["a.example:443"])
	require.Equal(t, "second", values["c.example:443"])
	require.NotContains(t, []string{"first", "second", "third"}, values["b.example:443"])
	require.ErrorIs(t, run("OWN", "fourth", "d.example:443"), secretsfs.ErrBadSecret)
}
