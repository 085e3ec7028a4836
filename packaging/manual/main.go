// Command manual writes the man pages and shell completions into a share folder.
package main

import (
	"errors"
	"log"
	"os"
	"path/filepath"

	"github.com/spf13/cobra/doc"

	"bulkhead/internal/cli"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: manual SHARE_FOLDER")
	}
	place := func(dir, name string) string {
		dir = filepath.Join(os.Args[1], dir)
		if err := os.MkdirAll(dir, 0o755); err != nil {
			log.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	root := cli.Root()
	root.DisableAutoGenTag = true
	err := errors.Join(
		doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "Bulkhead", Manual: "Bulkhead Manual"}, place("man/man1", "")),
		root.GenBashCompletionFileV2(place("bash-completion/completions", "bulkhead"), true),
		root.GenZshCompletionFile(place("zsh/site-functions", "_bulkhead")),
		root.GenFishCompletionFile(place("fish/vendor_completions.d", "bulkhead.fish"), true),
	)
	if err != nil {
		log.Fatal(err)
	}
}
