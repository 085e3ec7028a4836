package policy

import (
	"os"
	"path/filepath"
	"testing"
)

func TestEachPathMustHoldRules(t *testing.T) {
	for second, refused := range map[string]bool{"package bulkhead.repo": false, "package bulkheed.repo": true} {
		var paths []string
		for _, text := range []string{"package bulkhead.docker", second} {
			paths = append(paths, t.TempDir())
			if err := os.WriteFile(filepath.Join(paths[len(paths)-1], "p.rego"), []byte(text+"\n\ndeny contains \"no\"\n"), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := Load(t.Context(), Source{Package: Docker, Preset: "none", Paths: paths}); (err != nil) != refused {
			t.Errorf("%s: %v", second, err)
		}
	}
}
