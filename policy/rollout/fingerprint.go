package rollout

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/open-policy-agent/opa/v1/loader"
)

// fingerprint changes with the files that a load would read. It walks them as the loader does, through links.
func fingerprint(paths []string) string {
	var text strings.Builder
	_, err := loader.FilteredPaths(paths, func(path string, info fs.FileInfo, depth int) bool {
		if depth > 0 && strings.HasPrefix(info.Name(), ".") {
			return true
		}
		fmt.Fprintln(&text, path, info.Mode())
		if info.Mode().IsRegular() {
			content, err := os.ReadFile(path) // Times can be kept, or be all the same.
			fmt.Fprintln(&text, sha256.Sum256(content), err)
		}
		return false
	})
	fmt.Fprintln(&text, err)
	return text.String()
}
