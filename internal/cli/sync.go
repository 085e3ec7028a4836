package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"bulkhead/internal/api"
	"bulkhead/internal/fault"
	"bulkhead/internal/filesync"
)

// syncing is `repo sync`: rsync here, talking to an rsync in the repo's sandbox.
type syncing struct {
	Repo    string   `json:"name" arg:"" help:"the repo"`
	Push    string   `json:"push,omitempty" help:"copy this local file, or this folder's contents, into the repo"`
	Pull    string   `json:"pull,omitempty" help:"copy from the repo into this local folder"`
	Path    string   `json:"path,omitempty" help:"the file or folder in the repo, from /repo (default: all of it)"`
	Include []string `json:"include,omitempty" help:"copy this path in the folder although it would be left alone"`
	Delete  bool     `json:"delete" help:"remove from the destination what the source lacks"`
	DryRun  bool     `json:"dry_run" help:"list what would change, and change nothing"`
}

// synced is what a sync did, or in a dry run would do.
type synced struct {
	syncing
	Changed []syncedPath `json:"changed"`
	Held    []heldPath   `json:"held"`
	// Checkpoint is a grand as it was just before a push.
	Checkpoint api.Checkpoint `json:"checkpoint,omitzero"`
}

type syncedPath struct {
	Change string `json:"change"`
	Path   string `json:"path"`
}

type heldPath struct {
	Reason filesync.Reason `json:"reason"`
	Path   string          `json:"path"`
}

func repoSync(s *session) *cobra.Command {
	op := api.Operation[syncing, synced]{Info: api.Info{
		Name: api.RepoSync.Name, Summary: "Move files in or out of /repo with rsync",
		Details: "A push of a folder neither overwrites nor deletes what containers can write to, what git ignores, or a file whose secrets were lifted, " +
			"unless --include or --path names it. A grand gets a checkpoint first. " +
			"Both ends need rsync. Nothing that is pulled is in .git, setuid, a device, or a link that leads out of the folder.",
		Example: "bulkhead repo sync shop --push ./shop --delete --dry-run\nbulkhead repo sync shop:try --push ./shop --include web/www\n" +
			"bulkhead -m prod repo sync shop:try --path reports --pull ./reports",
	}}
	cmd := command[syncing, synced]{Operation: op, perform: s.sync, show: showSynced}.cobra(s)
	cmd.MarkFlagsOneRequired("push", "pull")
	cmd.MarkFlagsMutuallyExclusive("push", "pull")
	return cmd
}

func showSynced(w io.Writer, result synced) {
	showSections(w, []section{
		sectionOf("", []string{"Change", "File"}, result.Changed, func(p syncedPath) []string { return []string{p.Change, p.Path} }),
		sectionOf("", []string{"Left alone", "File"}, result.Held, func(p heldPath) []string { return []string{string(p.Reason), p.Path} }),
	})
	switch {
	case result.DryRun:
		fmt.Fprintln(w, "This was a dry run, and nothing has changed.")
	case len(result.Changed) == 0 && len(result.Held) > 0:
		fmt.Fprintln(w, "Nothing was copied.")
	default:
		fmt.Fprintln(w, "synced")
	}
	if len(result.Held) > 0 {
		fmt.Fprintln(w, "To copy a path that was left alone, name it with --include.")
	}
	if result.Checkpoint.ID != "" {
		fmt.Fprintf(w, "Checkpoint %s has all of %s as it was just before.\n", result.Checkpoint.ID, result.Repo)
	}
}

// A transfer is one sync under way.
type transfer struct {
	*session
	syncing
	// here and inRepo are absolute. A folder's contents are copied if isFolder, and otherwise one file.
	here, inRepo string
	isFolder     bool
	// realPath is inRepo without symlinks, from /repo. It is "" if that is no folder.
	realPath string
	holds    filesync.Holds
}

func (s *session) sync(ctx context.Context, p syncing) (synced, error) {
	result := synced{syncing: p, Changed: []syncedPath{}, Held: []heldPath{}}
	t, err := s.newTransfer(ctx, p)
	if err != nil {
		return result, err
	}
	if t.isFolder {
		s.progress("compare")
		differs, err := t.findHolds(ctx)
		for _, name := range t.holds.Paths() {
			result.Held = append(result.Held, heldPath{t.holds.Held[name], name})
		}
		if err != nil || !differs {
			return result, err
		}
	}
	var options []string
	if p.DryRun {
		options = []string{"--dry-run"}
	} else if p.Push != "" {
		target, err := call(ctx, s, api.RepoSync, api.SyncParams{Named: api.Named{Name: p.Repo}, Checkpoint: true}, api.Attachments{})
		if result.Checkpoint = target.Checkpoint; err != nil {
			return result, err
		}
	}
	s.progress("copy files")
	changes, err := t.rsync(ctx, s.stderr, options...)
	if err != nil {
		failure := rsyncFailure(err)
		if id := result.Checkpoint.ID; id != "" {
			failure = failure.Try("Or go back to before the push", "bulkhead", "repo", "reset", "--name", p.Repo, "--to", id)
		}
		return result, failure
	}
	for _, change := range changes {
		if change.IsFolder {
			change.Path += "/"
		}
		result.Changed = append(result.Changed, syncedPath{change.Kind, change.Path})
	}
	return result, nil
}

func (s *session) newTransfer(ctx context.Context, p syncing) (t *transfer, err error) {
	if p.Push+p.Pull == "" {
		return nil, fault.Errorf(fault.Usage, "the local path is empty").Try("Write . for the current folder")
	}
	if p.Path != "" && !filepath.IsLocal(p.Path) {
		return nil, fault.Errorf(fault.Usage, "%q is not within /repo", p.Path).Try("Give --path relative to /repo")
	}
	t = &transfer{session: s, syncing: p, inRepo: path.Join("/repo", filepath.ToSlash(p.Path))}
	if p.Path != "" {
		t.holds.Named = []string{"."}
	}
	for _, name := range p.Include {
		if !filepath.IsLocal(name) {
			return nil, fault.Errorf(fault.Usage, "%q is not within the folder", name).Try("Give --include relative to the folder that is copied, or . for all of it")
		}
		t.holds.Named = append(t.holds.Named, path.Clean(filepath.ToSlash(name)))
	}
	if t.here, err = filepath.Abs(p.Push + p.Pull); err != nil {
		return nil, err
	}
	if err := t.probe(ctx); err != nil {
		return nil, err
	}
	if t.isFolder = t.realPath != ""; p.Push != "" {
		info, err := os.Stat(t.here)
		if err != nil {
			return nil, err
		}
		t.isFolder = info.IsDir()
	}
	return t, nil
}

// refuseBulk exits with 4 for what rsync would read for hours, and write out in full.
const refuseBulk = `read -r total _ < <(du -slk --apparent-size "$1" 2>/dev/null); ((total <= 4 * $(df -k --output=size /repo | tail -n 1))) || exit 4; `

// probe finds realPath. It also gives a refusal its own words and exit code, which rsync would hide.
func (t *transfer) probe(ctx context.Context) error {
	script := "set -- " + shellescape.Quote(t.inRepo) + "; command -v rsync >/dev/null || exit 3; "
	if t.Pull != "" {
		script += refuseBulk
	}
	script += `test -d "$1" && realpath -z --relative-to=/repo "$1"`
	var out strings.Builder
	found, err := call(ctx, t.session, api.TermConnect, api.TermParams{Repo: t.Repo, Command: script}, api.Attachments{Stdout: &out})
	switch {
	case err != nil:
		return err
	case found.Code == 3:
		return fault.Errorf(fault.Unsupported, "the repo's host has no rsync").Try("Install it there", "apt-get", "install", "rsync")
	case found.Code == 4:
		return fault.Errorf(fault.Failed, "with its holes and hard links, %q would take more than four times the size of the repo", t.inRepo).
			Try("Pull a part of it with --path")
	}
	t.realPath = strings.TrimSuffix(out.String(), "\x00")
	return nil
}

// syncRepoVariable carries the repo's name, whose colon rsync would take for the end of a host's.
const syncRepoVariable = "BULKHEAD_SYNC_REPO"

// rsync returns what it changed, even with an error.
func (t *transfer) rsync(ctx context.Context, stderr io.Writer, options ...string) ([]filesync.Change, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	shell := fmt.Sprintf(`"%s" --machine=%s machine shell --`, strings.ReplaceAll(self, `"`, `""`), t.remote.name)
	args := append([]string{"--recursive", "--links", "--perms", "--times", "--sparse", "--protect-args", "--rsh", shell, filesync.OutputFormat}, options...)
	if t.Delete {
		args = append(args, "--delete")
	}
	from, to := t.here, "repo:"+t.inRepo
	if t.Pull != "" {
		from, to = to, from+"/"
		args = append(args, "--safe-links", "--exclude=.[gG][iI][tT]", "--chmod=ug-s,o-w")
	}
	if t.isFolder {
		from += "/"
	}
	cmd := exec.CommandContext(ctx, "rsync", append(args, "--from0", "--exclude-from=-", from, to)...)
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.Env = append(os.Environ(), syncRepoVariable+"="+t.Repo)
	cmd.Stdin, cmd.Stderr = strings.NewReader(t.holds.Filter()), stderr
	out, err := cmd.Output()
	return filesync.ParseChanges(string(out)), err
}

func rsyncFailure(err error) *fault.Error {
	if errors.Is(err, exec.ErrNotFound) {
		return fault.Errorf(fault.Unsupported, "rsync is not installed here").Try("Install rsync")
	}
	return fault.Errorf(fault.Failed, "rsync failed: %v", err).Try("Fix what it printed; the same command then carries on")
}

// machineShell is rsync's remote shell. Its arguments are a host's name and a command.
func machineShell(s *session) *cobra.Command {
	return &cobra.Command{
		Use: "shell HOST COMMAND...", Hidden: true, Args: cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			_, err := s.connectTerminal(cmd.Context(), api.TermParams{Repo: os.Getenv(syncRepoVariable), Command: shellescape.QuoteCommand(args[1:])})
			return err
		},
	}
}
