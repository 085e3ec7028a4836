package project

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"bulkhead/forkctl/hooks"
	"bulkhead/internal/text"
	"bulkhead/secretsfs/envfile"
)

// namesOfNote lists what may be a hook file or one of compose's. Check reports a folder that cannot be read.
func namesOfNote(dir string) (children []fs.DirEntry) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer folder.Close()
	for err == nil {
		var more []fs.DirEntry
		more, err = folder.ReadDir(4096)
		children = append(children, slices.DeleteFunc(more, func(child fs.DirEntry) bool {
			name := strings.ToLower(child.Name())
			return !slices.Contains(hooks.ReadByCompose, name) && !hooks.IsFileName(strings.TrimSuffix(name, ".txt"))
		})...)
	}
	return children
}

// checkNames refuses a file that is meant to be found by its name, and that a repo would pass over.
func checkNames(dir string, children []fs.DirEntry, composeRunsHere bool) error {
	named := func(is func(name string) bool) string {
		if i := slices.IndexFunc(children, func(child fs.DirEntry) bool { return !child.IsDir() && is(child.Name()) }); i >= 0 {
			return children[i].Name()
		}
		return ""
	}
	rename := func(from, to, why string) error {
		return fmt.Errorf("%q would not be found in a repo, %s; rename it to %s", filepath.Join(dir, from), why, to)
	}
	hasCompose := false
	for _, want := range hooks.ReadByCompose { // .env is the last.
		found := named(func(name string) bool { return hooks.Spells(name, want) })
		if found != "" && composeRunsHere && named(func(name string) bool { return name == want }) == "" && (want != ".env" || hasCompose) {
			return rename(found, want, "where letter case counts")
		}
		hasCompose = hasCompose || found != ""
	}
	for _, want := range hooks.FileNames {
		if found := named(func(name string) bool { return hooks.Spells(name, want+".txt") }); found != "" && named(hooks.IsFileName) == "" {
			return rename(found, want, "where a hook file has no extension")
		}
	}
	return nil
}

// checkEncoding is for an env file, which compose would refuse by quoting a line of it.
func checkEncoding(name string) error {
	if !isFile(name) {
		return nil
	}
	start, err := readStart(name, 2)
	if text.IsUTF16(start) {
		return fmt.Errorf("cannot load %q: %w", name, envfile.ErrUTF16)
	}
	return err
}

func readStart(name string, limit int64) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}

// noPipes is a loader for compose-go, which would wait for ever on an include that is a FIFO.
type noPipes struct{ *stack }

func (n noPipes) Accept(path string) bool {
	info, err := os.Stat(n.hostPath(path))
	return err == nil && info.Mode()&fs.ModeNamedPipe != 0
}

func (noPipes) Load(_ context.Context, path string) (string, error) {
	return "", fmt.Errorf("%q is a FIFO, not a file", path)
}

func (noPipes) Dir(path string) string { return filepath.Dir(path) }
