package database

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"bulkhead/forkctl/mirror/anonymize"
	"bulkhead/forkctl/mirror/shell"
)

const (
	postgresWorkers = 2

	// postgresRestore comes before each use of pg_restore. The schema lies in memory, and its user mappings, which hold passwords, are left out.
	// A parallel build of pgvector's index would need all of maintenance_work_mem in /dev/shm, which has 64 MB.
	postgresRestore = `export PGOPTIONS='-c synchronous_commit=off -c default_transaction_read_only=off -c maintenance_work_mem=256MB -c max_parallel_maintenance_workers=0'
restore() { pg_restore -w --exit-on-error --no-tablespaces -L /dev/shm/mirror.list "$@" /dev/shm/mirror.dump; }
`
	postgresStoreSchema = `cat >/dev/shm/mirror.dump && pg_restore --create -l /dev/shm/mirror.dump | grep -v '^[0-9; ]* USER MAPPING ' >/dev/shm/mirror.list && `

	postgresWrite = postgresSettings + "SET synchronous_commit = off; SET default_transaction_read_only = off; SET idle_in_transaction_session_timeout = 0"

	// postgresAfter is what the source says is left to do once the rows are in.
	postgresAfter = `SELECT format('SELECT setval(%L, %s)', format('%I.%I', schemaname, sequencename), last_value) FROM pg_sequences WHERE last_value IS NOT NULL
UNION ALL (SELECT format('REFRESH MATERIALIZED VIEW %s', oid::regclass) FROM pg_class WHERE relkind = 'm' AND relispopulated ORDER BY oid)`

	// postgresAdvance is for ids that were replaced, and for sequences that the source's role may not read.
	postgresAdvance = `SELECT format('SELECT setval(%L, top) FROM (SELECT max(%I) top FROM %s) t, %1$s s WHERE top BETWEEN s.last_value AND %4$s',
	seqrelid::regclass, attname, attrelid::regclass, seqmax)
FROM pg_sequence JOIN pg_depend ON classid = 'pg_class'::regclass AND objid = seqrelid AND deptype IN ('a', 'i')
JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid WHERE seqincrement > 0 AND atttypid IN (20, 21, 23) \gexec
`
	// postgresShare gives the roles that the image has set up the rights of the one that owns a copy from a URL.
	postgresShare = `SELECT format('GRANT %I TO %I', current_user, rolname) FROM pg_roles WHERE rolcanlogin AND NOT rolsuper \gexec
`
)

func (p *postgres) copyTo(ctx context.Context, s *Snapshot, target Server, options Options) error {
	options.Progress("copy the schema of " + p.name)
	if err := p.copyRoles(ctx, s.reader, target, options); err != nil {
		return fmt.Errorf("copy the roles: %w", err)
	}
	name, flags, err := p.createSchema(ctx, target, options)
	if err != nil {
		return fmt.Errorf("copy the schema of %s: %w", p.name, err)
	}
	after, err := s.reader.query(1, postgresAfter)
	if err != nil {
		return err
	}
	if err := p.copyLargeObjects(ctx, s, target, name, flags); err != nil {
		return fmt.Errorf("copy the large objects: %w", err)
	}
	if err := p.copyRows(ctx, s, target, name, options); err != nil {
		return err
	}
	options.Progress("build the indexes of " + p.name)
	script := fmt.Sprintf(`%srestore --section=post-data -j%d -d "$@" && rm /dev/shm/mirror.* && pg "$1" >/dev/null`, postgresRestore, postgresWorkers)
	last := postgresWrite + ";\nSET search_path = public;\n" + strings.Join(slices.Concat(after...), ";\n") + ";\n" + postgresAdvance + "ANALYZE;\n"
	if err := target.run(ctx, script, last, append([]string{conninfo(name)}, flags...)...); err != nil {
		return fmt.Errorf("build the indexes and constraints of %s: %w", p.name, err)
	}
	return nil
}

// copyRoles copies no verifier. A role gets the stand-in of its password if that is a known credential.
func (p *postgres) copyRoles(ctx context.Context, reader *session, target Server, options Options) error {
	// Those that the image has made exist already.
	const tolerant = `pg template1 -v ON_ERROR_STOP=0`
	if p.source.url != nil { // Policies name them. Their rights on a managed server would mean nothing here.
		roles, err := reader.query(1, `SELECT format('CREATE ROLE %I;', rolname) FROM pg_roles WHERE rolname !~ '^pg_'`)
		return cmp.Or(err, target.run(ctx, tolerant, postgresShare+strings.Join(slices.Concat(roles...), "\n")))
	}
	if !p.isFirst {
		return nil
	}
	roles, dumpErr := p.source.output(ctx, "pg_dumpall -w --roles-only --no-role-passwords -l template1")
	verifiers, err := reader.query(2, "SELECT rolname, rolpassword FROM pg_authid WHERE rolpassword IS NOT NULL")
	if err := cmp.Or(dumpErr, err); err != nil {
		return err
	}
	sql := []string{options.Scrub(roles)}
	for _, row := range verifiers {
		if password, err := options.StandIn(row[0], row[1]); err != nil {
			return err
		} else if password != nil {
			sql = append(sql, fmt.Sprintf("ALTER ROLE %s PASSWORD %s;", quotePostgres(row[0]), postgresLiteral(string(password))))
		}
	}
	return target.run(ctx, tolerant, strings.Join(sql, "\n"))
}

// createSchema makes the database, without indexes and triggers. It returns its name in the target, and the flags for the rest of its schema.
func (p *postgres) createSchema(ctx context.Context, target Server, options Options) (name string, flags []string, _ error) {
	schema, err := p.source.output(ctx, `pg_dump -w -Fc --schema-only --no-subscriptions --no-publications --lock-wait-timeout=10s --snapshot="$1" -d "$2"`, p.snapshot, conninfo(p.name))
	if err != nil {
		return "", nil, err
	}
	script := postgresRestore + postgresStoreSchema + `restore --section=pre-data -d "$@"`
	if p.source.url == nil {
		return p.name, nil, target.run(ctx, script, options.Scrub(schema), "template1", "--create", "--clean", "--if-exists")
	}
	if name, err = target.output(ctx, "value POSTGRES_DB"); err != nil {
		return "", nil, err
	}
	name, flags = cmp.Or(name, p.name), []string{"--no-owner", "--no-privileges"}
	err = target.run(ctx, "pg template1", fmt.Sprintf("DROP DATABASE IF EXISTS %s; CREATE DATABASE %[1]s TEMPLATE template0;", quotePostgres(name)))
	if err == nil {
		err = target.run(ctx, script, options.Scrub(schema), append([]string{conninfo(name)}, flags...)...)
	}
	return name, flags, err
}

// copyLargeObjects copies all or none, since no replacement reaches into them.
func (p *postgres) copyLargeObjects(ctx context.Context, s *Snapshot, target Server, name string, flags []string) error {
	isKept := func(t *anonymize.Table) bool {
		return strings.HasSuffix(t.Names[0], largeObjects) && !t.Skip && !t.Columns[0].Null && t.Columns[0].Replace == nil
	}
	if !slices.ContainsFunc(s.Tables, isKept) {
		return nil
	}
	args := append([]string{"--snapshot=" + p.snapshot, "-d", conninfo(p.name)}, flags...)
	dump := shell.Stream(ctx, p.source.Shell, p.source.command(`pg_dump -w --data-only -b -N '*' "$@"`, nil, args...))
	defer dump.Close()
	writer := target.open(ctx, `pg "$1" -o /dev/null`, conninfo(name))
	defer writer.close()
	if _, err := writer.ReadFrom(dump); err != nil {
		return err
	}
	return writer.exec(`\o` + "\nSELECT")
}

// copyRows ends the source's transactions, each as soon as it has nothing left to read.
func (p *postgres) copyRows(ctx context.Context, s *Snapshot, target Server, name string, options Options) error {
	parts := s.parts()
	queue := make(chan part, len(parts))
	for _, next := range parts {
		queue <- next
	}
	close(queue)
	readers := []*session{s.reader}
	for range min(postgresWorkers, len(parts)) - 1 {
		reader := p.source.openPostgres(ctx, p.name)
		defer reader.close()
		if err := reader.exec(postgresBegin + "; SET TRANSACTION SNAPSHOT " + postgresLiteral(p.snapshot) + "; " + p.lock); err != nil {
			return err
		}
		readers = append(readers, reader)
	}
	workers, ctx := errgroup.WithContext(ctx)
	for _, reader := range readers {
		workers.Go(func() error {
			defer reader.close()
			writer := target.openPostgres(ctx, name)
			defer writer.close()
			err := writer.exec(postgresWrite)
			for next := range queue {
				if err == nil {
					err = p.load(s, reader, writer, next, options)
				}
			}
			return err
		})
	}
	return workers.Wait()
}

// load writes a partition's rows to its parent, since a replaced key may belong in another one.
func (p *postgres) load(s *Snapshot, reader, writer *session, next part, options Options) error {
	t := next.table
	quoted := quotePostgres(t.schema) + "." + quotePostgres(t.name)
	columns := t.list(func(_ int, c *anonymize.Column) string { return quotePostgres(c.Name) })
	if t.isPlain { // Frozen rows spare each fork from rewriting the pages that it reads.
		fmt.Fprintf(writer, "BEGIN; TRUNCATE ONLY %s; COPY %[1]s (%s) FROM STDIN (FREEZE);\n", quoted, columns)
	} else {
		fmt.Fprintf(writer, "BEGIN; COPY %s (%s) FROM STDIN;\n", quoted, columns)
	}
	err := s.copyPart(reader, next, options, func(row []byte) error {
		_, _ = writer.Write(row) // A bufio.Writer repeats its first error.
		return writer.WriteByte('\n')
	})
	if err != nil {
		return err
	}
	if err := writer.exec("\\.\nCOMMIT"); err != nil {
		return fmt.Errorf("copy %s: %w", t.Names[0], err)
	}
	return nil
}
