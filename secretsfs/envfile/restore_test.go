package envfile

import (
	"bytes"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/compose-spec/compose-go/v2/dotenv"
	"github.com/stretchr/testify/require"

	"bulkhead/internal/reference"
)

func FuzzRestore(f *testing.F) {
	for _, value := range []string{"plain", "a b #c $d ${e}", `'"\$x\n\`, "two\r\nlines\n", " é "} {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		if value == "" || len(value) > 1000 || !utf8.ValidString(value) || strings.Contains(value, "\x00") || reference.In(value) {
			return
		}
		file, err := Parse([]byte("\uFEFFexport A=" + reference.To("K") + " # note\r\nURL=x:${A}@y\n"))
		require.NoError(t, err)
		content, err := file.Restore(map[string]string{"K": value})
		require.NoError(t, err)
		got, err := dotenv.Parse(bytes.NewReader(content))
		require.NoError(t, err)
		require.Equal(t, map[string]string{"A": value, "URL": "x:" + value + "@y"}, got)
		require.Contains(t, string(content), " # note\r\n")
	})
}
