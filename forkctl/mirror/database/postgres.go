package database

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"bulkhead/forkctl/mirror/anonymize"
)

const (
	// postgresSettings make the text of a value the same everywhere. With row_security off, a policy is an error and hides no row.
	postgresSettings = `SET search_path = pg_catalog; SET standard_conforming_strings = on; SET datestyle = ISO; SET intervalstyle = postgres;
SET timezone = UTC; SET extra_float_digits = 3; SET bytea_output = hex; SET statement_timeout = 0; SET row_security = off;
SELECT set_config('client_encoding', CASE getdatabaseencoding() WHEN 'SQL_ASCII' THEN 'SQL_ASCII' ELSE 'UTF8' END, false);
`
	// The timeouts keep production from waiting on a copy that is itself waiting, or whose connection has died.
	postgresBegin = postgresSettings + `SET lock_timeout = '10s'; SET idle_in_transaction_session_timeout = '15min';
BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY`

	postgresTables = `SELECT coalesce(pg_partition_root(c.oid)::oid, c.oid), n.nspname, c.relname, c.relkind, c.relispartition::int, (e.oid IS NOT NULL)::int,
	coalesce(e.extcondition[array_position(e.extconfig, c.oid)], ''), c.relpages::bigint * 8192
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN pg_depend d ON d.classid = 'pg_class'::regclass AND d.objid = c.oid AND d.deptype = 'e' LEFT JOIN pg_extension e ON e.oid = d.refobjid
WHERE c.relkind IN ('r', 'p') AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema' AND (e.oid IS NULL OR c.oid = ANY (e.extconfig))
ORDER BY c.relispartition, 2, 3`

	largeObjects = "pg_catalog.pg_largeobject"
)

var postgresCatalog = catalogQueries{
	// A column's type may be a domain, of an array, of a domain.
	columns: `SELECT a.attrelid, a.attname, format_type(a.atttypid, a.atttypmod),
	CASE WHEN base.typtype = 'e' THEN 'enum' WHEN base.typcategory = 'S' AND base.typname <> 'bpchar' THEN 'text' ELSE base.typname END,
	CASE WHEN base.typname IN ('varchar', 'bpchar') THEN greatest(a.atttypmod, t.typtypmod, item.typtypmod, 4) - 4 ELSE 0 END,
	(a.attnotnull OR t.typnotnull)::int, (item.oid IS NOT NULL)::int,
	coalesce((SELECT enumlabel FROM pg_enum WHERE enumtypid = base.oid ORDER BY enumsortorder LIMIT 1), '')
FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid AND c.relkind IN ('r', 'p') AND NOT c.relispartition
JOIN pg_type t ON t.oid = a.atttypid JOIN pg_type plain ON plain.oid = coalesce(nullif(t.typbasetype, 0), t.oid)
LEFT JOIN pg_type item ON item.typarray = plain.oid JOIN pg_type base ON base.oid = coalesce(nullif(item.typbasetype, 0), item.oid, plain.oid)
WHERE a.attnum > 0 AND NOT a.attisdropped AND a.attgenerated = '' AND c.oid >= 16384 ORDER BY 1, a.attnum`,
	keys: `SELECT coalesce(pg_partition_root(i.indrelid)::oid, i.indrelid), a.attname, i.indisprimary::int
FROM pg_index i JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum > 0
WHERE (i.indisunique OR i.indisexclusion) AND i.indrelid >= 16384 AND (a.attnum = ANY (i.indkey) OR i.indexprs IS NOT NULL AND EXISTS (
	SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = i.indexrelid AND refobjid = i.indrelid AND refobjsubid = a.attnum))`,
	joins: `SELECT DISTINCT coalesce(pg_partition_root(conrelid)::oid, conrelid), a.attname, coalesce(pg_partition_root(confrelid)::oid, confrelid), b.attname
FROM pg_constraint CROSS JOIN unnest(conkey, confkey) k (own, other)
JOIN pg_attribute a ON a.attrelid = conrelid AND a.attnum = own JOIN pg_attribute b ON b.attrelid = confrelid AND b.attnum = other
WHERE contype = 'f' ORDER BY 1, 2, 3, 4`,
	classes: map[anonymize.Class]string{
		anonymize.Text: "text bpchar", anonymize.Integer: "int2 int4 int8", anonymize.Decimal: "numeric float4 float8 money",
		anonymize.Boolean: "bool", anonymize.Enum: "enum", anonymize.UUID: "uuid", anonymize.Day: "date", anonymize.Timestamp: "timestamp timestamptz",
		anonymize.JSON: "json jsonb", anonymize.Bytes: "bytea tsvector hstore xml", anonymize.Address: "inet cidr",
	},
}

// postgres is one database of the source.
type postgres struct {
	source Server
	name   string
	// snapshot is the name by which other connections can share the reader's.
	snapshot string
	// lock keeps the tables from being truncated or rewritten, after which the snapshot would see them empty.
	lock string
	// isFirst is set for the database that brings the server's roles along.
	isFirst bool
}

func quotePostgres(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

func postgresLiteral(value string) string { return "'" + strings.ReplaceAll(value, "'", "''") + "'" }

// conninfo keeps a name from being taken for connection settings.
func conninfo(database string) string {
	return "dbname='" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(database) + "'"
}

func (s Server) openPostgres(ctx context.Context, database string) *session {
	return s.open(ctx, `pg "$1"`, conninfo(database))
}

func postgresSnapshots(ctx context.Context, source Server, visit func(*Snapshot) error) error {
	names, err := postgresDatabases(ctx, source)
	if err != nil {
		return err
	}
	own := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == "postgres" })
	for i, name := range names {
		p := &postgres{source: source, name: name, isFirst: i == 0}
		s := &Snapshot{reader: source.openPostgres(ctx, name), engine: p}
		if err = p.describe(s, len(names) == 1 || slices.Equal(own, []string{name})); err == nil {
			err = visit(s)
		}
		if s.reader.close(); err != nil {
			return err
		}
	}
	return nil
}

func postgresDatabases(ctx context.Context, source Server) (names []string, _ error) {
	if source.url != nil {
		return []string{source.url.database}, nil
	}
	lister := source.openPostgres(ctx, "template1")
	defer lister.close()
	rows, err := lister.query(1, "SELECT datname FROM pg_catalog.pg_database WHERE datallowconn AND NOT datistemplate ORDER BY 1")
	return slices.Concat(rows...), err
}

// describe takes the snapshot. The tables of the main database are shown without its name.
func (p *postgres) describe(s *Snapshot, isMain bool) error {
	if err := s.reader.exec(postgresBegin); err != nil {
		return err
	}
	facts, err := s.reader.query(4, `SELECT pg_export_snapshot(), (current_setting('server_version_num')::int >= 120000)::int,
		EXISTS (SELECT FROM pg_extension WHERE extname IN ('timescaledb', 'citus'))::int, EXISTS (SELECT FROM pg_largeobject_metadata)::int`)
	switch {
	case err != nil || len(facts) != 1:
		return cmp.Or(err, errBadRow)
	case facts[0][1] != "1":
		return errors.New("a mirror needs PostgreSQL 12 or later")
	case facts[0][2] == "1":
		return errors.New("TimescaleDB and Citus keep their tables in a way that a mirror cannot copy")
	}
	p.snapshot = facts[0][0]
	rows, err := s.reader.query(8, postgresTables)
	if err != nil {
		return err
	}
	tables, toLock := map[string]*table{}, []string{}
	for _, row := range rows {
		id, quoted, hasRows := row[0], quotePostgres(row[1])+"."+quotePostgres(row[2]), row[3] == "r"
		if row[4] != "1" {
			tables[id] = &table{Table: p.named(row[1]+"."+row[2], isMain), schema: row[1], name: row[2], isPlain: hasRows && row[5] != "1"}
			s.add(tables[id])
		}
		if hasRows && tables[id] != nil {
			tables[id].addPart("ONLY "+quoted+" "+row[6], row[7])
			toLock = append(toLock, "ONLY "+quoted)
		}
	}
	if facts[0][3] == "1" {
		blobs := p.named(largeObjects, isMain)
		blobs.Columns = []*anonymize.Column{{Name: "data", Type: "large objects", Class: anonymize.Bytes}}
		s.add(&table{Table: blobs})
	}
	if len(toLock) > 0 {
		p.lock = "LOCK " + strings.Join(toLock, ", ") + " IN ACCESS SHARE MODE"
		if err := s.reader.exec(p.lock); err != nil {
			return err
		}
	}
	return postgresCatalog.describe(s.reader, tables)
}

func (p *postgres) named(name string, isMain bool) *anonymize.Table {
	if isMain {
		return &anonymize.Table{Names: []string{name, p.name + "." + name}}
	}
	return &anonymize.Table{Names: []string{p.name + "." + name}}
}

func (*postgres) read(reader *session, t *table, from string, limit int, visit func([]byte) error) error {
	columns := t.list(func(i int, c *anonymize.Column) string {
		switch {
		case c.Null:
			return "NULL"
		case c.Replace != nil && t.types[i] == "bpchar" && !c.Array: // Without its padding, it equals the same text in a varchar.
			return quotePostgres(c.Name) + "::text"
		}
		return quotePostgres(c.Name)
	})
	return reader.each(fmt.Sprintf("COPY (SELECT %s FROM %s%s) TO STDOUT", columns, from, limitClause(limit)), visit)
}
