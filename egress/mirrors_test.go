package egress

import (
	"fmt"
	"maps"
	"os"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

func TestMirrorsAreTheHostsOwnOrElseTheProgramsDefaults(t *testing.T) {
	programs := map[string]string{
		"usr/lib/python3/dist-packages/pip/_internal/models/index.py": `PyPI = PackageIndex("https://pip.example.org/", file_storage_domain="wheels.example.org")`,
		"usr/lib/node_modules/npm/" + npmDefinitions:                  "  registry: new Definition('registry', {\n    default: 'https://npm.example.org/',",
		"usr/local/go/go.env":                                         "GOPROXY=https://go.example.org,direct\nGOSUMDB=sums.example.org\nGOTOOLCHAIN=go1.2\n",
	}
	find := func(settings map[string]string) Mirrors {
		root, files := t.TempDir(), fstest.MapFS{}
		maps.Copy(settings, programs)
		for name, content := range settings {
			files[name] = &fstest.MapFile{Data: []byte(content)}
		}
		require.NoError(t, os.CopyFS(root, files))
		return FindMirrors(root)
	}

	found := find(map[string]string{})
	require.Equal(t, "[pip.example.org wheels.example.org npm.example.org go.example.org sums.example.org]", fmt.Sprint(found.Hosts))
	require.Empty(t, found.Pip+found.NPM)

	found = find(map[string]string{
		"etc/apt/sources.list":             "deb http://me:secret@apt.example.org/debian stable main\r\n# deb http://old.example.org/ stable\ndeb http://192.0.2.7/ stable main\n",
		"etc/apt/sources.list.d/a.sources": "URIs: https://apt.example.org/x https://extra.example.org:8443/y\n",
		"etc/xdg/pip/pip.conf":             "[global]\nindex_url=https://overridden.example.org\n",
		"etc/pip.conf":                     "\ufeff[global]\r\nindex-url = https://me:secret@a.example.org/simple?token=secret\r\nextra-index-url =\r\n  https://b.example.org\r\nproxy = http://proxy.example.org\r\n",
		"etc/npmrc":                        "@acme:registry=https://c.example.org/\n//c.example.org/:_authToken=secret\n",
	})
	require.Equal(t, "[apt.example.org extra.example.org:8443 b.example.org a.example.org c.example.org npm.example.org go.example.org sums.example.org]", fmt.Sprint(found.Hosts))
	require.Equal(t, "extra-index-url =\n  https://b.example.org\nindex-url = https://a.example.org/simple\n", found.Pip)
	require.Equal(t, "@acme:registry=https://c.example.org/\n", found.NPM)
}
