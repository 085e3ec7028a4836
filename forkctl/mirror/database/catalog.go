package database

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"

	"bulkhead/forkctl/mirror/anonymize"
)

// A table is one as rules see it. Its rows lie in parts, of which a partitioned table has several.
type table struct {
	*anonymize.Table
	schema, name string
	parts        []part
	// types has the engine's own name for each column's type.
	types []string
	// isPlain is set for a PostgreSQL table that is neither partitioned nor an extension's.
	isPlain bool
}

type part struct {
	table *table
	// from is what follows FROM in a query.
	from string
	size int64
}

func (t *table) addPart(from, size string) {
	bytes, _ := strconv.ParseInt(size, 10, 64) // It only orders the work.
	t.parts = append(t.parts, part{t, from, bytes})
}

func (t *table) largestPart() part {
	return slices.MaxFunc(t.parts, func(a, b part) int { return cmp.Compare(a.size, b.size) })
}

// list joins what spell makes of each column.
func (t *table) list(spell func(i int, c *anonymize.Column) string) string {
	items := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		items[i] = spell(i, c)
	}
	return strings.Join(items, ", ")
}

func (s *Snapshot) add(t *table) {
	s.tables, s.Tables = append(s.tables, t), append(s.Tables, t.Table)
}

// parts returns what there is to copy, the largest first.
func (s *Snapshot) parts() (parts []part) {
	for _, t := range s.tables {
		if !t.Skip && len(t.Columns) > 0 {
			parts = append(parts, t.parts...)
		}
	}
	slices.SortStableFunc(parts, func(a, b part) int { return cmp.Compare(b.size, a.size) })
	return parts
}

// copyPart gives write each row, replaced.
func (s *Snapshot) copyPart(reader *session, p part, options Options, write func(row []byte) error) error {
	const every = 5 * time.Second
	name, rows := p.table.Names[0], newRewriter(p.table)
	options.Progress("copy " + name)
	count, size, told := 0, 0, time.Now()
	err := s.engine.read(reader, p.table, p.from, 0, func(row []byte) error {
		if count, size = count+1, size+len(row); count%1024 == 0 && time.Since(told) > every {
			told = time.Now()
			options.Progress(fmt.Sprintf("copy %s: %d rows, %s", name, count, units.HumanSize(float64(size))))
		}
		row, err := rows.rewrite(row)
		if err != nil {
			return err
		}
		return write(row)
	})
	if err != nil {
		return fmt.Errorf("copy %s: %w", name, err)
	}
	return nil
}

// catalogQueries describe an engine's tables. Each row starts with the id of a table, and 1 is true.
type catalogQueries struct {
	// columns: name, type as shown, base type, length, not null, array, first label.
	columns string
	// keys: the name of a column in a unique index, and whether that is the primary key.
	keys string
	// joins: a column's name, and the table and column that it refers to.
	joins string
	// classes are by base type.
	classes map[anonymize.Class]string
}

func (q catalogQueries) describe(reader *session, tables map[string]*table) error {
	columns, columnsErr := reader.query(8, q.columns)
	keys, keysErr := reader.query(3, q.keys)
	joins, joinsErr := reader.query(4, q.joins)
	if err := cmp.Or(columnsErr, keysErr, joinsErr); err != nil {
		return err
	}
	for _, row := range columns {
		if t := tables[row[0]]; t != nil {
			c := &anonymize.Column{Name: row[1], Type: row[2], NotNull: row[5] == "1", Array: row[6] == "1", FirstLabel: row[7]}
			c.Length, _ = strconv.Atoi(row[4]) // Or it has none.
			for class, types := range q.classes {
				if slices.Contains(strings.Fields(types), row[3]) {
					c.Class = class
				}
			}
			t.Columns, t.types = append(t.Columns, c), append(t.types, row[3])
		}
	}
	find := func(id, name string) *anonymize.Column {
		if tables[id] == nil {
			return nil
		}
		return tables[id].Column(name)
	}
	for _, row := range keys {
		if c := find(row[0], row[1]); c != nil {
			c.Unique, c.Primary = true, c.Primary || row[2] == "1"
		}
	}
	for _, row := range joins {
		anonymize.Join(find(row[0], row[1]), find(row[2], row[3]))
	}
	return nil
}

func limitClause(limit int) string {
	if limit == 0 {
		return ""
	}
	return " LIMIT " + strconv.Itoa(limit)
}
