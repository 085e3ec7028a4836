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

func TestFolderWithoutRules(t *testing.T) {
	for _, test := range []struct {
		file, text string
		loads      bool
	}{
		{".gitkeep", "", true},
		{"README.md", "Our rules go here.", true},
		{"data.json", `{"teams": []}`, true},
		{"old.rego.off", "package bulkhead.docker\n\ndeny contains 1", true},
		{"lib.rego", "package lib\n\nteams := []", true},
		{"typo.rego", "package bulkheed.docker\n\ndeny contains 1", false},
		{"rules.rego.txt", "package bulkhead.docker\n\ndeny contains 1", false},
	} {
		folder := t.TempDir()
		if err := os.WriteFile(filepath.Join(folder, test.file), []byte(test.text), 0o600); err != nil {
			t.Fatal(err)
		}
		for _, mayBeEmpty := range []bool{false, true} {
			_, err := Load(t.Context(), Source{Package: Docker, Preset: "none", Paths: []string{folder}, MayBeEmpty: mayBeEmpty})
			if (err == nil) != (test.loads && mayBeEmpty) {
				t.Errorf("%s with MayBeEmpty %t: %v", test.file, mayBeEmpty, err)
			}
		}
	}
}
