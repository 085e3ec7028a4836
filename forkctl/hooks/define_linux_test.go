package hooks

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMayBeDefined(t *testing.T) {
	dir := t.TempDir()
	assert.False(t, Fork.MayBeDefined(dir, nil))
	for script, want := range map[string]bool{
		"fork() { :; }":                          true,
		"function fork { :; }":                   true,
		"# a comment\r. ./lib.sh\r":              true,
		"source lib.sh":                          true,
		"# Not for a fork.\nup() { ./start; }\n": false,
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "Bulkheadfile"), []byte(script), 0o644))
		assert.Equal(t, want, Fork.MayBeDefined(dir, []string{"./Bulkheadfile"}), script)
	}
}
