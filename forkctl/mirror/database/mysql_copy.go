package database

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"bulkhead/forkctl/mirror/anonymize"
	"bulkhead/internal/lazy"
)

const (
	insertSize = 512 << 10
	// mysqlWriter keeps the copy out of the binary log, where its user may.
	mysqlWriter = `my -e 'SET sql_log_bin = 0' 2>/dev/null && set -- --init-command='SET sql_log_bin = 0' "$@"; my "$@"`
)

var (
	// A definer may be an account that the mirror lacks.
	definerClause = lazy.Regexp("DEFINER=`(?:[^`]|``)*`(?:@`(?:[^`]|``)*`)?")
	loginClause   = lazy.Regexp(` IDENTIFIED (BY|VIA) .*?( WITH GRANT OPTION|$)`)
)

func (m *mysql) copyTo(ctx context.Context, s *Snapshot, target Server, options Options) error {
	names, lastFlags := map[string]string{}, []string{"--no-create-info", "--triggers"}
	if m.source.url == nil { // A role that may only read is refused the events.
		lastFlags = append(lastFlags, "--events")
	}
	for _, database := range m.databases {
		options.Progress("copy the schema of " + database[0])
		name, err := m.createDatabase(ctx, target, database)
		if names[database[0]] = name; err == nil {
			err = m.copySchema(ctx, target, database[0], name, options, "--skip-triggers", "--routines")
		}
		if err != nil {
			return fmt.Errorf("copy the schema of %s: %w", database[0], err)
		}
	}
	if err := m.copyRows(ctx, s, target, names, options); err != nil {
		return err
	}
	if err := s.reader.exec("COMMIT"); err != nil {
		return err
	}
	for from, to := range names {
		if err := m.copySchema(ctx, target, from, to, options, lastFlags...); err != nil {
			return fmt.Errorf("copy the triggers and events of %s: %w", from, err)
		}
	}
	if m.source.url != nil {
		return nil
	}
	if err := m.copyAccounts(ctx, s.reader, target, options); err != nil {
		options.Warn("only the accounts that the image sets up are in the mirror: " + err.Error())
	}
	return nil
}

func (m *mysql) createDatabase(ctx context.Context, target Server, database []string) (name string, err error) {
	if m.source.url != nil {
		if name, err = target.output(ctx, `name=$(value MARIADB_DATABASE); printf %s "${name:-$(value MYSQL_DATABASE)}"`); err != nil {
			return "", err
		}
	}
	name = cmp.Or(name, database[0])
	return name, target.run(ctx, mysqlWriter, fmt.Sprintf("DROP DATABASE IF EXISTS %s; CREATE DATABASE %[1]s CHARACTER SET %s COLLATE %s;",
		quoteMySQL(name), quoteMySQL(database[1]), quoteMySQL(database[2])))
}

func (m *mysql) copySchema(ctx context.Context, target Server, from, to string, options Options, flags ...string) error {
	schema, err := m.source.output(ctx, `my_schema "$@"`, slices.Concat(flags, []string{"--", from})...)
	if err != nil {
		return err
	}
	return target.run(ctx, mysqlWriter, definerClause().ReplaceAllString(options.Scrub(schema), ""), "--database="+to)
}

// copyRows has one reader, since no other connection can share its snapshot.
func (m *mysql) copyRows(ctx context.Context, s *Snapshot, target Server, names map[string]string, options Options) error {
	writer := target.open(ctx, mysqlWriter)
	defer writer.close()
	if err := writer.exec(mysqlSettings + "SET foreign_key_checks = 0"); err != nil {
		return err
	}
	for _, p := range s.parts() {
		t := p.table
		columns := t.list(func(_ int, c *anonymize.Column) string { return quoteMySQL(c.Name) })
		start := fmt.Sprintf("INSERT INTO %s.%s (%s) VALUES ", quoteMySQL(names[t.schema]), quoteMySQL(t.name), columns)
		var values []byte
		flush := func() (err error) {
			if len(values) > 0 {
				_, err = fmt.Fprintf(writer, "%s%s;\n", start, values[:len(values)-1])
			}
			values = values[:0]
			return err
		}
		err := s.copyPart(s.reader, p, options, func(row []byte) (err error) {
			if values, err = appendTuple(values, t, row); err == nil && len(values) > insertSize {
				err = flush()
			}
			return err
		})
		if err != nil {
			return err
		}
		if err := cmp.Or(flush(), writer.exec("DO 1")); err != nil {
			return fmt.Errorf("copy %s: %w", t.Names[0], err)
		}
	}
	return nil
}

// appendTuple appends "(…),".
func appendTuple(dst []byte, t *table, row []byte) ([]byte, error) {
	dst = append(dst, '(')
	err := eachField(row, len(t.Columns), func(i int, field []byte) error {
		switch class := t.Columns[i].Class; {
		case isNull(field):
			dst = append(dst, "NULL,"...)
			return nil
		case class == anonymize.Bytes && t.types[i] != "set", class == anonymize.Other && t.types[i] != "time":
			dst = append(dst, "_binary"...)
		}
		dst = append(appendMySQLString(dst, field), ',')
		return nil
	})
	return append(dst[:len(dst)-1], "),"...), err
}

// copyAccounts adds those that the image has not made, if their password is a known credential. No verifier is copied.
func (m *mysql) copyAccounts(ctx context.Context, reader *session, target Server, options Options) error {
	accounts, err := reader.query(3, "SELECT user, host, IFNULL(authentication_string, '') FROM mysql.user WHERE user <> 'root'")
	if err != nil {
		return err
	}
	var sql strings.Builder
	for _, row := range accounts {
		password, err := options.StandIn(row[0], row[2])
		if err != nil {
			return err
		}
		if password == nil {
			continue
		}
		account := mysqlLiteral(row[0]) + "@" + mysqlLiteral(row[1])
		fmt.Fprintf(&sql, "CREATE USER IF NOT EXISTS %s IDENTIFIED BY %s;\n", account, mysqlLiteral(string(password)))
		err = reader.each("SHOW GRANTS FOR "+account, func(line []byte) error {
			if grant := string(unescape(nil, line)); strings.Contains(grant, " ON ") && !strings.HasPrefix(grant, "GRANT PROXY") {
				sql.WriteString(loginClause().ReplaceAllString(grant, "$2") + ";\n")
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return target.run(ctx, mysqlWriter, mysqlSettings+sql.String())
}
