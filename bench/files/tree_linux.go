package main

import (
	"fmt"
	"os"
	"path/filepath"
)

const (
	filesInAFolder = 100
	// Only one file in so many has content, so that a million of them fit on a small disk three times.
	filledEvery = 10
)

// grow makes a project with half of its files in one folder, uploads, and half in many beneath src.
func grow(dir string, count int) error {
	write := func(name, content string) error {
		name = filepath.Join(dir, name)
		if os.WriteFile(name, []byte(content), 0o644) == nil {
			return nil
		}
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			return err
		}
		return os.WriteFile(name, []byte(content), 0o644)
	}
	for name, content := range map[string]string{
		".env":          "DB_PASSWORD=not-a-real-password\n",
		"Bulkheadfile":  "fork() { :; }\n",
		"certs/tls.key": "a key\n",
		"edit.sh":       `for file in src/*/*/[05]0.txt; do echo edited >>"$file"; done`,
	} {
		if err := write(name, content); err != nil {
			return err
		}
	}
	for i := range count {
		name, content := fmt.Sprintf("uploads/%08x.txt", uint32(i)*2654435761), ""
		if folder := i / filesInAFolder; i < count/2 {
			name = fmt.Sprintf("src/%d/%d/%02d.txt", folder/100, folder%100, i%filesInAFolder)
		}
		if i%filledEvery == 0 {
			content = fmt.Sprintf("This is file %d.\n%0200d\n", i, i)
		}
		if err := write(name, content); err != nil {
			return err
		}
	}
	return nil
}
