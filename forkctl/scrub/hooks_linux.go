package scrub

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path"
	"slices"
	"strings"

	"bulkhead/forkctl/hooks"
	"bulkhead/internal/lazy"
	"bulkhead/internal/tree"
	"bulkhead/isolate/plan"
)

const (
	maxScript  = 1 << 20
	maxScripts = 1000
)

var (
	shellFunction = lazy.Regexp(`(?m)^\s*(?:function\s+[\w-]+|[\w-]+\s*\(\s*\))`)
	forkFunction  = lazy.Regexp(`(?m)(?:^|[\s;])(?:function\s+fork\b|fork\s*\(\s*\))`)
	// mentionedPath is a word with a dot or a slash in it. It may start after a variable, as in "$DIR/lib.sh".
	mentionedPath = lazy.Regexp(`[\w.*/-]*[./][\w.*/-]*[\w*]|(?m:(?:^|[\s;])(?:\.|source)\s+[\w-]+(?:\s|$))`)
)

// hookScripts returns, by inode, the hook files and the scripts that they name, directly or through each other.
func hookScripts(ctx context.Context, image *os.Root) (map[uint64]string, error) {
	root, err := image.OpenRoot(WorkingDir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	hookFiles, err := hooks.Find(ctx, path.Join(image.Name(), WorkingDir))
	if err != nil {
		return nil, err
	}
	folder, scripts, tried := tree.Tree{Root: root, At: plan.WorkingDir}, map[uint64]string{}, map[string]bool{}
	pending := slices.Clone(hookFiles)
	for i := 0; i < len(pending) && len(scripts) < maxScripts; i++ {
		name, isHookFile := path.Clean(pending[i]), i < len(hookFiles)
		visit := func(file tree.Entry) error {
			if _, seen := scripts[file.Ino]; seen || !file.IsFile() {
				return nil
			}
			content, err := file.ReadUpTo(maxScript)
			if !isHookFile && !isScript(file.Path, content) {
				return err
			}
			if scripts[file.Ino] = file.Path; isHookFile {
				scripts[file.Ino] = name
			}
			for _, word := range mentionedPath().FindAllString(string(content), -1) {
				fields := strings.Fields(word)
				word = strings.TrimPrefix(fields[len(fields)-1], plan.WorkingDir+"/")
				for _, mentioned := range []string{path.Join(path.Dir(name), word), path.Join(".", word)} {
					if !tried[mentioned] {
						tried[mentioned], pending = true, append(pending, mentioned)
					}
				}
			}
			return err
		}
		if !isHookFile && strings.Contains(path.Base(name), "*.") {
			err = folder.Match(ctx, name, visit)
		} else {
			err = folder.Find(name, visit)
		}
		// Most words name nothing.
		if isHookFile && tree.Present(err) != nil && !errors.Is(err, tree.ErrLeadsOut) {
			return nil, err
		}
	}
	return scripts, context.Cause(ctx)
}

// isScript is false for a file of variables, which a hook may source and a fork may do without.
func isScript(name string, content []byte) bool {
	return slices.Contains([]string{".sh", ".bash", ".sql"}, path.Ext(name)) || bytes.HasPrefix(content, []byte("#!")) || shellFunction().Match(content)
}

// definesFork catches a script that a hook file finds by a name that it computes.
func definesFork(file tree.Entry) (bool, error) {
	if ext := path.Ext(file.Path); ext != ".sh" && ext != ".bash" && ext != "" {
		return false, nil
	}
	content, err := file.ReadUpTo(maxScript)
	return bytes.Contains(content, []byte("fork")) && forkFunction().Match(content), err
}
