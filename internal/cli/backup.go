package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"bulkhead/forkctl/backup"
	"bulkhead/internal/api"
	"bulkhead/internal/fault"
	"bulkhead/internal/text"
)

func repoBackup(s *session) *cobra.Command {
	cmd := withStore(s, api.RepoBackup, func(p *api.BackupParams) *string { return &p.To }, showBackup)
	cmd.AddCommand(
		withStore(s, api.BackupList, func(p *api.BackupListParams) *string { return &p.From }, showSnapshots),
		command[api.BackupVerifyParams, api.VerifiedBackup]{Operation: api.BackupVerify, show: showVerifiedBackup}.cobra(s),
	)
	return cmd
}

func repoRestore(s *session) *cobra.Command {
	return withStore(s, api.RepoRestore, func(p *api.RestoreParams) *string { return &p.From }, s.showRestoredBackup)
}

// withStore makes a command that sends along what opens the store, if its parameters name one.
func withStore[Params, Result any](s *session, op api.Operation[Params, Result], store func(*Params) *string, show func(io.Writer, Result)) *cobra.Command {
	return command[Params, Result]{Operation: op, show: show, perform: func(ctx context.Context, params Params) (none Result, _ error) {
		with := s.attachments()
		if location := store(&params); *location != "" {
			target, err := targetFromEnvironment(*location)
			if err != nil {
				return none, err
			}
			with.Stdin, *location = bytes.NewReader(target), backup.Redact(*location)
		}
		return call(ctx, s, op, params, with)
	}}.cobra(s)
}

func targetFromEnvironment(location string) ([]byte, error) {
	target := backup.Target{Location: location, Env: map[string]string{}}
	for _, pair := range os.Environ() {
		if name, value, _ := strings.Cut(pair, "="); backup.IsVariable(name) {
			target.Env[name] = value
		}
	}
	if file := os.Getenv("RESTIC_PASSWORD_FILE"); file != "" {
		password, err := os.ReadFile(file)
		if err != nil {
			return nil, fault.Errorf(fault.Usage, "read RESTIC_PASSWORD_FILE: %v", err).Try("Name a file that holds the password")
		}
		target.Env["RESTIC_PASSWORD"] = strings.TrimSpace(text.TrimBOM(string(password))) // As restic reads it.
	}
	if password := target.Env["RESTIC_PASSWORD"]; strings.ToValidUTF8(password, "") != password || strings.Contains(password, "\x00") {
		return nil, fault.Errorf(fault.Usage, "the backups' password is not UTF-8 text").Try("Save it as UTF-8")
	}
	return json.Marshal(target)
}

func showBackup(w io.Writer, b api.BackupResult) {
	fmt.Fprintf(w, "backed up %s as %s: %s, of which %s is new\n", b.Name, b.Snapshot, bytesText(b.Bytes), bytesText(b.Added))
	for _, path := range b.Grants {
		fmt.Fprintln(w, "with the grant", path)
	}
	for _, path := range b.ExcludedGrants {
		fmt.Fprintln(w, "without the excluded grant", path)
	}
}

func showSnapshots(w io.Writer, snapshots []api.Snapshot) {
	rows := [][]string{{"ID", "TIME", "NAME", "GUID", "HOST"}}
	for _, s := range snapshots {
		rows = append(rows, []string{s.ID, s.Time.Local().Format(time.DateTime), s.Name, s.GUID, s.Host})
	}
	table(w, rows)
}

func showVerifiedBackup(w io.Writer, v api.VerifiedBackup) {
	fmt.Fprintf(w, "backup %s of %s, from %s, restores and comes up; containers running: %d\n", v.Snapshot.ID, v.Snapshot.Name, ago(v.Snapshot.Time), v.Containers)
}

func (s *session) showRestoredBackup(w io.Writer, r api.RestoredBackup) {
	fmt.Fprintf(w, "restored %s from backup %s, made %s\n", r.Name, r.Snapshot.ID, ago(r.Snapshot.Time))
	fmt.Fprintf(w, "It is a new repo, and has no backups until you give `bulkhead repo backup` a --to.\nStart it with: %s\n", s.commandLine("repo", "up", "--name", r.Name))
}

func backupText(b api.BackupStatus, grants []api.Grant) string {
	text := "never"
	if !b.Time.IsZero() {
		text = ago(b.Time) + " (" + b.Snapshot + ")"
	}
	for _, grant := range grants {
		if slices.Contains(b.ExcludedGrants, grant.Path) {
			text += "; excludes " + grant.Path
		} else if !b.Time.IsZero() && !grant.ReadOnly && !strings.HasPrefix(grant.Path, "/dev/") && !slices.Contains(b.Grants, grant.Path) {
			text += "; lacks " + grant.Path
		}
	}
	if !b.VerifyFailed.IsZero() {
		text += "; VERIFY FAILED " + ago(b.VerifyFailed)
	} else if !b.Verified.IsZero() {
		text += "; verified " + ago(b.Verified)
	}
	if !b.Failed.IsZero() {
		text += "; FAILED " + ago(b.Failed)
	}
	return text
}
