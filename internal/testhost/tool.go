package testhost

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Tool returns the path of a program that a test needs. The newer builds that
// scripts/deps.sh keeps in the checkout win over those on PATH. A missing
// program fails the test, so that a broken setup cannot pass as a skip.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := FindTool(name)
	if err != nil {
		t.Fatalf("%v; run scripts/deps.sh", err)
	}
	return path
}

// FindTool is Tool for a caller that can do without the program.
func FindTool(name string) (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err != nil {
			continue
		}
		if path, err := exec.LookPath(filepath.Join(dir, ".cache", "tools", "bin", name)); err == nil {
			return path, nil
		}
		break
	}
	return exec.LookPath(name)
}
