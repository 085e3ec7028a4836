package database

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"bulkhead/forkctl/mirror/anonymize"
)

const (
	mysqlSettings = "SET time_zone = '+00:00', sql_mode = 'NO_AUTO_VALUE_ON_ZERO', net_write_timeout = 900, wait_timeout = 900;\n"
	// The comments lift a limit on a statement's time, for which MariaDB and MySQL each have their own name.
	mysqlBegin = mysqlSettings + `SET lock_wait_timeout = 10 /*M!100101 , max_statement_time = 0 */ /*!50708 , max_execution_time = 0 */;
SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY; SAVEPOINT reading`

	mysqlOwn = " NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema', 'lost+found', '#mysql50#lost+found')"

	mysqlTables = `SELECT t.table_schema, t.table_name, IFNULL(e.transactions = 'YES' AND t.engine <> 'Aria', 0), IFNULL(t.data_length, 0)
FROM information_schema.tables t LEFT JOIN information_schema.engines e ON e.engine = t.engine
WHERE t.table_type IN ('BASE TABLE', 'SYSTEM VERSIONED') AND t.table_schema` + mysqlOwn + " ORDER BY 1, 2"
)

var mysqlCatalog = catalogQueries{
	columns: `SELECT CONCAT(table_schema, '/', table_name), column_name, column_type, IF(column_type = 'tinyint(1)', 'bool', data_type),
	IF(data_type IN ('enum', 'set'), 0, IFNULL(character_maximum_length, 0)), is_nullable = 'NO', 0, '1'
FROM information_schema.columns WHERE extra NOT REGEXP '(VIRTUAL|STORED) GENERATED' AND table_schema` + mysqlOwn + " ORDER BY ordinal_position",
	keys: `SELECT CONCAT(table_schema, '/', table_name), IFNULL(column_name, ''), index_name = 'PRIMARY'
FROM information_schema.statistics WHERE non_unique = 0 AND table_schema` + mysqlOwn,
	joins: `SELECT CONCAT(table_schema, '/', table_name), column_name, CONCAT(referenced_table_schema, '/', referenced_table_name), referenced_column_name
FROM information_schema.key_column_usage WHERE referenced_column_name IS NOT NULL AND table_schema` + mysqlOwn + " ORDER BY 1, 2, 3, 4",
	classes: map[anonymize.Class]string{
		anonymize.Text: "char varchar tinytext text mediumtext longtext", anonymize.Integer: "tinyint smallint mediumint int bigint year",
		anonymize.Decimal: "decimal float double", anonymize.Boolean: "bool", anonymize.Enum: "enum", anonymize.UUID: "uuid",
		anonymize.Day: "date", anonymize.Timestamp: "datetime timestamp", anonymize.JSON: "json", anonymize.Address: "inet4 inet6",
		anonymize.Bytes: "binary varbinary tinyblob blob mediumblob longblob set bit",
	},
}

// mysql is the source, whether it is MySQL or MariaDB.
type mysql struct {
	source Server
	// databases have a name, a character set and a collation each.
	databases [][]string
}

func quoteMySQL(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

func mysqlLiteral(value string) string {
	return string(appendMySQLString(nil, escape(nil, []byte(value))))
}

// appendMySQLString quotes a field, whose escapes are also those of SQL.
func appendMySQLString(dst, field []byte) []byte {
	dst = append(dst, '\'')
	for {
		i := bytes.IndexAny(field, "'\r")
		if i < 0 {
			return append(append(dst, field...), '\'')
		}
		if dst = append(dst, field[:i]...); field[i] == '\r' {
			dst = append(dst, `\r`...)
		} else {
			dst = append(dst, `\'`...)
		}
		field = field[i+1:]
	}
}

func mysqlSnapshot(ctx context.Context, source Server, visit func(*Snapshot) error) error {
	m := &mysql{source: source}
	s := &Snapshot{reader: source.open(ctx, "my"), engine: m}
	defer s.reader.close()
	if err := m.describe(s); err != nil {
		return err
	}
	return visit(s)
}

func (m *mysql) describe(s *Snapshot) (err error) {
	if err := s.reader.exec(mysqlBegin); err != nil {
		return err
	}
	which := mysqlOwn
	if m.source.url != nil {
		which = " = " + mysqlLiteral(m.source.url.database)
	}
	m.databases, err = s.reader.query(3, "SELECT schema_name, default_character_set_name, default_collation_name FROM information_schema.schemata WHERE schema_name"+which)
	if err != nil {
		return err
	}
	if m.source.url != nil && len(m.databases) == 0 {
		return fmt.Errorf("its user can see no database %q", m.source.url.database)
	}
	rows, err := s.reader.query(4, mysqlTables)
	if err != nil {
		return err
	}
	tables := map[string]*table{}
	for _, row := range rows {
		if slices.ContainsFunc(m.databases, func(database []string) bool { return database[0] == row[0] }) {
			t := &table{Table: &anonymize.Table{Names: []string{row[0] + "." + row[1], row[1]}, Unsafe: row[2] != "1"}, schema: row[0], name: row[1]}
			t.addPart(quoteMySQL(t.schema)+"."+quoteMySQL(t.name), row[3])
			tables[row[0]+"/"+row[1]] = t
			s.add(t)
		}
	}
	return mysqlCatalog.describe(s.reader, tables)
}

// read asks apart which values are NULL, since the client prints them as a word. The rollback releases the table's metadata lock.
func (*mysql) read(reader *session, t *table, from string, limit int, visit func([]byte) error) error {
	values := func(i int, c *anonymize.Column) string {
		switch {
		case c.Null:
			return "NULL"
		case t.types[i] == "float": // By itself it prints six digits.
			return quoteMySQL(c.Name) + " + 0e0"
		}
		return quoteMySQL(c.Name)
	}
	nulls := t.list(func(i int, c *anonymize.Column) string { return "ISNULL(" + values(i, c) + ")" })
	var row []byte
	return reader.each(fmt.Sprintf("SELECT CONCAT(%s), %s FROM %s%s; ROLLBACK TO reading", nulls, t.list(values), from, limitClause(limit)), func(line []byte) error {
		flags, fields, _ := bytes.Cut(line, []byte("\t"))
		if len(flags) != len(t.Columns) {
			return errBadRow
		}
		row = row[:0]
		err := eachField(fields, len(flags), func(i int, field []byte) error {
			if flags[i] == '1' {
				field = []byte(null)
			}
			row = append(append(row, field...), '\t')
			return nil
		})
		if err != nil {
			return err
		}
		return visit(row[:len(row)-1])
	})
}
