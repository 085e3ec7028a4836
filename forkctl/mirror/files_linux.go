package mirror

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/docker/go-units"

	"bulkhead/forkctl/mirror/files"
	"bulkhead/forkctl/seed"
	"bulkhead/isolate/plan"
	"bulkhead/secretsfs"
)

func (c *copier) copyFiles(ctx context.Context) error {
	before, after := map[string]files.Manifest{}, map[string]files.Manifest{}
	if content, err := os.ReadFile(c.target.ManifestPath()); err == nil && gob.NewDecoder(bytes.NewReader(content)).Decode(&before) != nil {
		clear(before) // Then everything is fetched.
	}
	told := time.Now()
	for _, t := range c.trees {
		c.progressf("copy %s", t.name)
		dst, err := c.open(ctx, t)
		if err != nil {
			return fmt.Errorf("copy %s: %w", t.name, err)
		}
		spare := ""
		if t == c.trees[0] && c.outside != nil {
			spare = seed.CopiesDir
		}
		after[t.name], err = t.Sync(ctx, dst, before[t.name], spare, func(fetched int64) {
			if c.fetchedFiles, c.fetchedBytes = c.fetchedFiles+1, c.fetchedBytes+fetched; time.Since(told) > 5*time.Second {
				told = time.Now()
				c.progressf("copy %s: %d files, %s so far", t.name, c.fetchedFiles, units.HumanSize(float64(c.fetchedBytes)))
			}
		})
		if dst.Close(); err != nil {
			return fmt.Errorf("copy %s: %w", t.name, err)
		}
	}
	var content bytes.Buffer
	return cmp.Or(gob.NewEncoder(&content).Encode(after), os.WriteFile(c.target.ManifestPath(), content.Bytes(), 0o600))
}

// open makes a tree's place in the target.
func (c *copier) open(ctx context.Context, t *tree) (*os.Root, error) {
	if t.volume.Name != "" {
		if err := t.volume.Create(ctx, c.docker); err != nil {
			return nil, err
		}
	}
	root, err := c.target.Open(t.volume.Name)
	if err != nil || t != c.outside {
		return root, err
	}
	defer root.Close()
	if err := root.MkdirAll(seed.CopiesDir, 0o755); err != nil {
		return nil, err
	}
	return root.OpenRoot(seed.CopiesDir)
}

// aliases lead the source's paths to their copies, however the compose file spells them.
func (c *copier) aliases() seed.Aliases {
	aliases := seed.Aliases{c.Source.Folder: plan.WorkingDir}
	if c.outside == nil {
		return aliases
	}
	for _, bound := range c.outside.mounts {
		relative, _ := filepath.Rel(c.Source.Folder, bound.Source) // Both are absolute.
		for _, spelling := range []string{bound.Source, path.Join(plan.WorkingDir, relative)} {
			aliases[spelling] = path.Join(plan.WorkingDir, seed.CopiesDir, bound.Source)
		}
	}
	return aliases
}

// knownCredentials returns the URLs' passwords and the contents of compose's secrets, which need not look like credentials.
func (c *copier) knownCredentials() map[string]string {
	known := map[string]string{}
	for _, db := range c.databases {
		if db.url != nil && db.url.Password() != "" {
			known[db.url.Password()] = "password for " + db.name
		}
	}
	folder, err := c.target.Open("")
	if err != nil { // The scan will say so.
		return known
	}
	defer folder.Close()
	aliases := c.aliases()
	for _, m := range c.members {
		for _, mounted := range m.Mounts {
			name, inFolder := strings.CutPrefix(aliases.Apply(mounted.Source), plan.WorkingDir+"/")
			if !inFolder || path.Dir(mounted.Destination) != "/run/secrets" || c.Source.Checkpoint {
				continue
			}
			if file, err := folder.Open(name); err == nil { // Or it was skipped.
				content, _ := io.ReadAll(io.LimitReader(file, secretsfs.MaxFileSize)) // A folder has none.
				if file.Close(); len(bytes.TrimSpace(content)) > 0 {
					known[string(content)] = path.Base(mounted.Destination)
				}
			}
		}
	}
	return known
}
