package mirror

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/docker/go-units"

	"bulkhead/forkctl/mirror/anonymize"
	"bulkhead/forkctl/mirror/database"
	"bulkhead/forkctl/mirror/files"
)

const draftHead = `# A draft, made from names, types and a few rows. Check each rule, above all each "keep".
# A comment has the column's type, and a value such as the mirror would hold.
`

// Plan drafts rules for the source. A database at a URL needs a target to throw away, for its clients; otherwise that may be nil.
func (j Job) Plan(ctx context.Context, target Target) (string, error) {
	s, err := j.survey(ctx)
	if err != nil {
		return "", err
	}
	c := &copier{stack: s, target: target, key: anonymize.NewKey(j.Spec.Key)}
	volumes := c.draftVolumes()
	if len(j.Spec.URLs) > 0 {
		if err := c.prepare(ctx); err != nil {
			return "", err
		}
	}
	var draft strings.Builder
	for _, db := range c.databases {
		rules, err := c.draftService(ctx, db)
		if err != nil {
			return "", db.explain("read", err)
		}
		fmt.Fprintf(&draft, "%s:%s", anonymize.Quote(db.name), rules)
	}
	return draftHead + draft.String() + volumes, nil
}

func (c *copier) draftService(ctx context.Context, db *service) (string, error) {
	if db.engine == database.Redis {
		return " skip # Redis, which is kept or skipped whole\n", nil
	}
	c.progressf("read the schema of %s", db.name)
	var tables []*anonymize.Table
	err := c.withSource(ctx, db, func(source database.Server) error {
		return source.Snapshots(ctx, func(snapshot *database.Snapshot) error {
			tables = append(tables, snapshot.Tables...)
			return snapshot.Sample()
		})
	})
	if len(tables) == 0 {
		return " {}\n", err
	}
	return "\n" + anonymize.Draft(tables, c.key), err
}

// draftVolumes also takes what it skips out of the trees.
func (c *copier) draftVolumes() string {
	var lines []string
	for _, a := range c.areas {
		if a.server != nil {
			continue
		}
		var count, size int64
		for _, e := range a.tree.Entries {
			if files.Within(e.Path, a.path) && !e.IsFolder() {
				count, size = count+1, size+e.Size
			}
		}
		action, about := anonymize.Skip, fmt.Sprintf("%d files, %s", count, units.HumanSize(float64(size)))
		entry, exists := a.tree.Find(a.path)
		mayBeCode := a.tree == c.trees[0] && entry.IsFolder() && len(a.writers) == 0 && a.holds == ""
		if c.isWholeFolder(a) || mayBeCode || exists && !entry.IsFolder() && !dumpName.MatchString(a.path) {
			action = anonymize.CopyAll // The service would not start without it.
		} else {
			a.tree.Empty(a.path)
		}
		if a.holds != "" {
			about += ", with data of " + a.holds
		}
		lines = append(lines, fmt.Sprintf("%-40s # %s\n", "  "+anonymize.Quote(a.names[0])+": "+string(action), about))
	}
	if len(lines) == 0 {
		return ""
	}
	slices.Sort(lines)
	return "volumes:\n" + strings.Join(lines, "")
}
