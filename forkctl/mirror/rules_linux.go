package mirror

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"bulkhead/forkctl/mirror/anonymize"
	"bulkhead/forkctl/mirror/database"
	"bulkhead/forkctl/mirror/files"
	"bulkhead/internal/fault"
)

// maxNamed bounds a list in a refusal.
const maxNamed = 40

// A copier is one Fill.
type copier struct {
	*stack
	target Target
	// rules are nil if everything is copied as it is.
	rules *anonymize.Rules
	key   *anonymize.Key
	kept  map[string]bool
	prepared
}

// refusals gathers all that is wrong, so that one edit of the rules can mend it.
type refusals struct{ unruled, added, invalid, inconsistent []string }

func (r *refusals) err() error {
	refused := fault.Errorf(fault.Failed, "")
	var messages []string
	for _, kind := range []struct {
		names        []string
		text, remedy string
	}{
		{r.unruled, "these can hold personal data and have no rule: ", "Add a rule for each; `bulkhead mirror plan` drafts them"},
		{r.added, "these are new in tables that the rules keep whole: ", "Give the rules again with --rules, with a rule for each that must not be kept"},
		{r.invalid, "these rules cannot be followed: ", "Change them in the file, and give it again with --rules"},
		{r.inconsistent, "these cannot be copied consistently while they run: ", "To copy a service's data as it lies, add --plain-copy SERVICE; or skip it in the rules"},
	} {
		if len(kind.names) == 0 {
			continue
		}
		text := kind.text + strings.Join(kind.names[:min(len(kind.names), maxNamed)], ", ")
		if more := len(kind.names) - maxNamed; more > 0 {
			text += fmt.Sprintf(" and %d more", more)
		}
		messages = append(messages, text)
		refused.Try(kind.remedy)
	}
	if len(messages) == 0 {
		return nil
	}
	refused.Message = strings.Join(messages, "; ")
	return refused
}

// applyRules takes out of the trees what is skipped, and refuses before anything is copied. A URL is checked later, when there is a client for it.
func (c *copier) applyRules(ctx context.Context) error {
	var r refusals
	if c.rules != nil {
		c.ruleAreas(&r)
	}
	for _, a := range c.areas {
		i := slices.IndexFunc(a.writers, func(m *member) bool { return m.running })
		accepted := slices.ContainsFunc(a.writers, func(m *member) bool { return slices.Contains(c.Spec.PlainCopy, m.service()) })
		if a.holds != "" && !a.skipped && i >= 0 && !accepted && !c.Source.Checkpoint {
			r.inconsistent = append(r.inconsistent, fmt.Sprintf("%s in %s of the service %s", a.holds, a.names[0], a.writers[i].service()))
		}
	}
	for _, db := range c.databases {
		if c.rules != nil {
			c.ruleService(db, &r)
		}
		if db.url == nil && !db.skipped && db.engine != database.Redis {
			source, err := c.serverAtSource(ctx, db)
			if err == nil {
				err = c.check(ctx, db, source, &r)
			}
			if err != nil {
				return db.explain("read", err)
			}
		}
	}
	return r.err()
}

func (c *copier) actionOf(a *area) (action anonymize.Action) {
	for _, name := range a.names {
		action = cmp.Or(action, c.rules.Volumes[name])
	}
	for _, m := range a.writers {
		if len(a.writers) == 1 && !c.isWholeFolder(a) {
			action = cmp.Or(action, c.rules.Services[m.service()].Action)
		}
	}
	return action
}

func (c *copier) ruleAreas(r *refusals) {
	for _, name := range slices.Sorted(maps.Keys(c.rules.Volumes)) {
		if slices.ContainsFunc(c.areas, func(a *area) bool { return slices.Contains(a.names, name) }) {
			continue
		}
		if _, exists := c.trees[0].Find(path.Clean(name)); exists || c.trees[0].HasSymlink(path.Clean(name)) {
			a := c.addArea(c.trees[0], path.Clean(name), nil)
			a.names = append(a.names, name)
		} else {
			c.warnf("the rule for the volume %s matches nothing", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.rules.Services)) {
		isDatabase := slices.ContainsFunc(c.databases, func(db *service) bool { return db.name == name && db.engine != database.Redis })
		if rule := c.rules.Services[name]; rule.Tables != nil && !isDatabase {
			r.invalid = append(r.invalid, name+" has rules for tables, and is no running PostgreSQL, MySQL or MariaDB that is copied through its server")
		}
	}
	skipped := slices.DeleteFunc(slices.Clone(c.areas), func(a *area) bool { return c.actionOf(a) != anonymize.Skip })
	for _, a := range c.areas {
		a.skipped = slices.ContainsFunc(skipped, func(outer *area) bool { return outer.tree == a.tree && files.Within(a.path, outer.path) })
		switch {
		case a.tree.HasSymlink(a.path) && c.actionOf(a) != anonymize.CopyAll:
			r.invalid = append(r.invalid, a.names[0]+" leads through a symlink; keep it, and give the rule to the path that it leads to")
		case a.skipped && c.isWholeFolder(a):
			r.invalid = append(r.invalid, "the whole folder cannot be skipped; keep it, and skip the paths in it that hold data")
		case a.skipped:
			a.tree.Empty(a.path)
		case a.server == nil && c.actionOf(a) == "":
			r.unruled = append(r.unruled, "the volume "+a.names[0])
		}
	}
}

// ruleService lets the rule for a volume of Redis stand for its service.
func (c *copier) ruleService(db *service, r *refusals) {
	action := c.rules.Services[db.name].Action
	for _, a := range c.areas {
		if slices.Contains(a.writers, db.member) && (a.server == db || db.engine == database.Redis) {
			if own := c.actionOf(a); db.engine == database.Redis || own == anonymize.Skip && c.rules.Services[db.name].Tables == nil {
				action = cmp.Or(action, own)
			}
		}
	}
	if db.skipped = action == anonymize.Skip; action == "" && db.engine == database.Redis {
		r.unruled = append(r.unruled, "the service "+db.name+" (Redis)")
	}
}

// check binds all of a server's tables, and copies nothing.
func (c *copier) check(ctx context.Context, db *service, source database.Server, r *refusals) error {
	c.progressf("read the schema of %s", db.name)
	var tables []*anonymize.Table
	err := source.Snapshots(ctx, func(snapshot *database.Snapshot) error {
		tables = append(tables, snapshot.Tables...)
		return nil
	})
	if err != nil {
		return err
	}
	for _, name := range c.bind(db, tables, r) {
		c.warnf("the rule for %s in the service %s matches nothing", name, db.name)
	}
	return nil
}

// bind gives tables their rules, and returns those that match nothing.
func (c *copier) bind(db *service, tables []*anonymize.Table, r *refusals) (unused []string) {
	inService := func(names []string) (full []string) {
		for _, name := range names {
			full = append(full, db.name+": "+name)
		}
		return full
	}
	if c.rules != nil {
		rules := c.rules.Services[db.name].Tables
		if c.rules.Services[db.name].Action == anonymize.CopyAll {
			rules = map[string]anonymize.TableRules{}
			for _, t := range tables {
				rules[t.Names[0]] = anonymize.TableRules{Action: anonymize.CopyAll}
			}
		}
		b := anonymize.Bind(tables, rules, c.key)
		r.unruled, r.invalid, unused = append(r.unruled, inService(b.Unruled)...), append(r.invalid, inService(b.Invalid)...), b.Unused
		for _, name := range inService(b.Implied) {
			if c.kept[name] = true; c.Spec.Kept != nil && !c.Spec.Kept[name] {
				r.added = append(r.added, name)
			}
		}
	}
	for _, t := range tables {
		if t.Unsafe && !t.Skip && !c.Source.Checkpoint && !slices.Contains(c.Spec.PlainCopy, db.name) {
			r.inconsistent = append(r.inconsistent, fmt.Sprintf("the table %s of the service %s, which has no transactions", t.Names[0], db.name))
		}
	}
	return unused
}
