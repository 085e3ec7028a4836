package mirror

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/container"

	"bulkhead/forkctl/mirror/database"
	"bulkhead/forkctl/mirror/files"
	"bulkhead/forkctl/rekey"
	"bulkhead/forkctl/seed"
	"bulkhead/internal/lazy"
)

// largeSQL is the size from which an .sql file in the folder counts as a dump, and not as a migration.
const largeSQL = 1 << 20

var (
	dumpName   = lazy.Regexp(`(?i)\.(dump|bak|rdb|(sqlite3?|db)(-wal|-journal)?|(sql|dump)\.(gz|zst|xz|bz2|zip))$`)
	sqliteName = lazy.Regexp(`(?i)\.(sqlite3?|db3?)(-wal|-journal)?$`)

	enginesByProgram = map[string]database.Engine{
		"postgres": database.Postgres, "postmaster": database.Postgres, "mysqld": database.MySQL, "mariadbd": database.MySQL,
		"redis-server": database.Redis, "valkey-server": database.Redis,
	}
)

// An area is a volume, or a path of another tree that holds data. With rules, each needs one.
type area struct {
	tree *tree
	path string
	// names are those by which a rule can mean it. The first is the one to show.
	names []string
	// writers are the containers that mount it for writing.
	writers []*member
	// holds is the engine whose files are in it, if they are copied only as files.
	holds string
	// server is set if it has nothing but the files of a database that is copied through its server.
	server *service
	// skipped is set if it is left empty.
	skipped bool
}

// A service is a database that is copied through its server.
type service struct {
	name   string
	engine database.Engine
	// member is nil, unless it has a container at the source. url, if set, is read in place of that.
	member *member
	url    *database.URL
	// skipped is set if it is left as its image sets it up.
	skipped bool
}

func (s *stack) addArea(t *tree, name string, names []string) *area {
	if i := slices.IndexFunc(s.areas, func(a *area) bool { return a.tree == t && a.path == name }); i >= 0 {
		return s.areas[i]
	}
	switch {
	case t == s.outside:
		names = []string{"/" + name}
	case t == s.trees[0] && name == ".":
		names = []string{".", "./"}
	case t == s.trees[0]:
		names = []string{"./" + name, name}
	}
	s.areas = append(s.areas, &area{tree: t, path: name, names: names})
	return s.areas[len(s.areas)-1]
}

// addMount takes a single file that is bound read-only for code or a setting.
func (s *stack) addMount(t *tree, name string, by *member, mounted container.MountPoint) {
	entry, exists := t.Find(name)
	if !exists && !t.HasSymlink(name) || !mounted.RW && !entry.IsFolder() {
		return
	}
	names := []string{t.volume.Name}
	if key := t.volume.Labels[seed.ComposeLabel+"volume"]; key != "" {
		names = []string{key, t.volume.Name}
	} else if seed.IsUnnamed(mounted) {
		names = []string{by.service() + ":" + mounted.Destination}
	}
	if a := s.addArea(t, name, names); mounted.RW {
		a.writers = append(a.writers, by)
	}
}

// findData finds the databases by their containers' commands and by their files.
func (s *stack) findData() error {
	for _, name := range slices.Sorted(maps.Keys(s.Spec.URLs)) {
		u, err := database.ParseURL(s.Spec.URLs[name])
		if err != nil {
			return err
		}
		db := &service{name: name, engine: u.Engine, url: u}
		if i := slices.IndexFunc(s.members, func(m *member) bool { return m.service() == name }); i >= 0 {
			db.member = s.members[i]
		}
		s.databases = append(s.databases, db)
	}
	for _, m := range s.members {
		for _, word := range append([]string{m.details.Path}, m.details.Args[:min(1, len(m.details.Args))]...) {
			s.serverIn(m, enginesByProgram[path.Base(word)])
		}
	}
	for _, t := range s.trees {
		children := map[string][]string{}
		for _, e := range t.Entries[1:] {
			children[path.Dir(e.Path)] = append(children[path.Dir(e.Path)], path.Base(e.Path))
		}
		for _, dir := range slices.Sorted(maps.Keys(children)) {
			if engine := engineOf(children[dir]); engine != "" {
				s.addDataDir(t, dir, engine)
			}
		}
	}
	for _, a := range s.areas { // A service that a URL fills may never have run, and then its volume has no files to know it by.
		for _, db := range s.databases {
			if db.url != nil && a.tree.volume.Name != "" && len(a.tree.Entries) == 1 && slices.Equal(a.writers, []*member{db.member}) {
				a.server = db
			}
		}
	}
	for _, e := range s.trees[0].Entries {
		isDump := dumpName.MatchString(e.Path) || strings.HasSuffix(e.Path, ".sql") && e.Size > largeSQL
		if a := s.areaOf(s.trees[0], e.Path); isDump && !e.IsFolder() && (a == nil || s.isWholeFolder(a)) {
			s.addArea(s.trees[0], e.Path, nil)
		}
	}
	return nil
}

func engineOf(names []string) string {
	switch engine := rekey.EngineOf(names); {
	case engine != "":
		return engine
	case slices.Contains(names, "dump.rdb") || slices.Contains(names, "appendonly.aof"):
		return string(database.Redis)
	case slices.ContainsFunc(names, func(name string) bool { return sqliteName.MatchString(name) && name != "Thumbs.db" }):
		return "SQLite"
	}
	return ""
}

// serverIn records that a container serves an engine, and returns its service, or nil if its files are to be copied instead.
func (s *stack) serverIn(m *member, engine database.Engine) *service {
	if i := slices.IndexFunc(s.databases, func(db *service) bool { return db.member == m }); i >= 0 {
		if s.databases[i].engine != engine {
			return nil
		}
		return s.databases[i]
	}
	known := engine == database.Postgres || engine == database.MySQL || engine == database.Redis
	asFiles := slices.Contains(s.Spec.PlainCopy, m.service()) && engine != database.MySQL
	if !known || asFiles || !m.running && !s.Source.Checkpoint {
		return nil
	}
	s.databases = append(s.databases, &service{name: m.service(), engine: engine, member: m})
	return s.databases[len(s.databases)-1]
}

func (s *stack) addDataDir(t *tree, dir, engine string) {
	if _, exists := t.Find(dir); !exists { // It lay in another.
		return
	}
	a := s.areaOf(t, dir)
	if len(s.members) == 0 && (engine == string(database.Postgres) || engine == string(database.MySQL)) { // The URL takes its place.
		t.Empty(dir)
		return
	}
	if a == nil || s.isWholeFolder(a) {
		if engine != "SQLite" && dir != "." { // Then the file is the area.
			a = s.addArea(t, dir, nil)
		} else if a == nil {
			return
		}
	}
	db := s.serverOf(a, database.Engine(engine))
	switch {
	case db == nil:
		a.holds = engine
	case a.path == dir || len(a.writers) == 1:
		t.Empty(a.path)
		a.server = db
	default:
		t.Empty(dir)
	}
}

// serverOf prefers the writer that is known to be such a server to a container that, say, makes its backups.
func (s *stack) serverOf(a *area, engine database.Engine) *service {
	for _, db := range s.databases {
		if db.engine == engine && slices.Contains(a.writers, db.member) && !s.isWholeFolder(a) {
			return db
		}
	}
	for _, m := range a.writers {
		// Any container may hold a dump of Redis.
		mayServe := engine != database.Redis || strings.Contains(m.details.Config.Image+m.Command, "redis") || strings.Contains(m.details.Config.Image, "valkey")
		if mayServe && !s.isWholeFolder(a) {
			if db := s.serverIn(m, engine); db != nil {
				return db
			}
		}
	}
	return nil
}

// areaOf returns the innermost area that has a path, or nil.
func (s *stack) areaOf(t *tree, name string) (innermost *area) {
	for _, a := range s.areas {
		if a.tree == t && files.Within(name, a.path) && (innermost == nil || files.Within(a.path, innermost.path)) {
			innermost = a
		}
	}
	return innermost
}

func (s *stack) isWholeFolder(a *area) bool { return a.tree == s.trees[0] && a.path == "." }
