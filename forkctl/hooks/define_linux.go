package hooks

import (
	"io"
	"os"
	"regexp"
	"slices"

	"golang.org/x/sys/unix"

	"bulkhead/internal/lazy"
)

var comments = lazy.Regexp(`(?m)^[ \t]*#[^\r\n]*`)

// MayBeDefined is false only if none of the files that Find returned names the hook or runs other code as it is read.
func (h Hook) MayBeDefined(dir string, files []string) bool {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return true
	}
	defer root.Close()
	signs := regexp.MustCompile(`\b(` + string(h) + `|source|eval)\b|(^|[\s;&|{(])\.[ \t]`)
	return slices.ContainsFunc(files, func(name string) bool {
		file, err := root.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
		if err != nil {
			return true
		}
		defer file.Close()
		if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
			return true
		}
		script, err := io.ReadAll(io.LimitReader(file, 1<<20))
		return err != nil || signs.Match(comments().ReplaceAll(script, nil))
	})
}
