package dockerconf_test

import (
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"bulkhead/isolate/dockerconf"
)

func TestWhatACellTakesFromTheHost(t *testing.T) {
	const own = `{"log-opts": {"max-size": "10m", "max-file": "3"}}`
	for name, c := range map[string]struct{ host, want, problem string }{
		"an empty file":            {" \r\n", own, ""},
		"a byte-order mark":        {"\ufeff" + `{"mtu": 1400, "data-root": "/x"}`, `{"mtu": 1400, "log-opts": {"max-size": "10m", "max-file": "3"}}`, ""},
		"log options":              {`{"log-opts": {"max-size": "1g"}}`, `{"log-opts": {"max-size": "1g", "max-file": "3"}}`, ""},
		"another driver's options": {`{"log-driver": "syslog", "log-opts": {"syslog-address": "udp://x"}}`, own, ""},
		"proxies":                  {`{"proxies": {"http-proxy": "http://p"}}`, own, ""},
		"broken JSON":              {`{"mtu": 1400,}`, own, "daemon.json"},
		"a mirror that is no URL":  {`{"registry-mirrors": ["mirror"]}`, own, "must be a URL"},
		"a pool without a size":    {`{"default-address-pools": [{"base": "10.0.0.0/8"}]}`, own, "size of its subnets"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			require.NoError(t, os.WriteFile(filepath.Join(dir, "daemon.json"), []byte(c.host), 0o600))
			settings, err := dockerconf.Read(dir)
			if c.problem == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, c.problem)
			}
			got, err := settings.DaemonJSON(own, netip.Addr{})
			require.NoError(t, err)
			require.JSONEq(t, c.want, string(got))
		})
	}
}
