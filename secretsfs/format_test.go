package secretsfs

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNewerSecretsAreRefusedUntouched(t *testing.T) {
	for _, c := range []struct {
		seal    int
		state   string
		refused bool
	}{
		{1, `{"version":1}`, false},
		{2, `{"version":1}`, true},
		{1, `{"version":2}`, true},
		{1, `{"secrets":["of another shape"],"version":2}`, true},
	} {
		s := newStore(t)
		plain, err := json.Marshal(sealedKey{c.seal, statePrefix + "a", []byte(c.state)})
		require.NoError(t, err)
		var sealed bytes.Buffer
		require.NoError(t, encrypt(&sealed, s.vault.hostKey.Recipient(), plain))
		path := filepath.Join(s.vault.dir, statePrefix+"a"+sealedSuffix)
		require.NoError(t, os.WriteFile(path, sealed.Bytes(), 0o600))

		err = put(s, "a", "K", Precondition{Rotate: true}, envSecret("value"))
		after, _ := os.ReadFile(path)
		if refused := err != nil && strings.Contains(err.Error(), "upgrade Bulkhead"); refused != c.refused || bytes.Equal(after, sealed.Bytes()) != c.refused {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

// A sealed file that was changed gives its own key or none, and no error quotes the key.
func FuzzUnseal(f *testing.F) {
	dir := f.TempDir()
	v, err := OpenVault(dir, filepath.Join(dir, "host.key"))
	if err != nil {
		f.Fatal(err)
	}
	key, err := v.NewImageKey("a")
	path := filepath.Join(dir, "a"+sealedSuffix)
	sealed, readErr := os.ReadFile(path)
	if err != nil || readErr != nil {
		f.Fatal(err, readErr)
	}
	f.Add(uint(0), uint(0), []byte{})
	f.Add(uint(200), uint(500), []byte("x"))
	f.Fuzz(func(t *testing.T, at, cut uint, insert []byte) {
		at = min(at, uint(len(sealed)))
		cut = min(cut, uint(len(sealed))-at)
		changed := bytes.Join([][]byte{sealed[:at], insert, sealed[at+cut:]}, nil)
		require.NoError(t, os.WriteFile(path, changed, 0o600))
		got, err := v.ImageKey("a")
		if err == nil && !bytes.Equal(got, key) || err != nil && (bytes.Equal(changed, sealed) || strings.Contains(err.Error(), string(key))) {
			t.Errorf("got %q, %v", got, err)
		}
	})
}
