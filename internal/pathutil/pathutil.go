// Package pathutil compares slash-separated paths.
package pathutil

import "strings"

// Within reports whether a clean path is dir or lies beneath it.
func Within(path, dir string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(dir, "/")+"/")
}
