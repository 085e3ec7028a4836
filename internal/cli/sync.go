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
	"bulkhead/secretsfs/reference"
)

// syncing is `repo sync`: rsync here, talking to an rsync in the repo's sandbox.
type syncing struct {
	Repo   string `json:"name" arg:"" help:"the repo"`
	Push   string `json:"push,omitempty" help:"copy this local file, or this folder's contents, into the repo"`
	Pull   string `json:"pull,omitempty" help:"copy from the repo into this local folder"`
	Path   string `json:"path,omitempty" help:"the file or folder in the repo, from /repo (default: all of it)"`
	Delete bool   `json:"delete" help:"remove from the destination what the source lacks"`
}

func repoSync(s *session) *cobra.Command {
	op := api.Operation[syncing, syncing]{Info: api.Info{
		Name: "repo.sync", Summary: "Move files in or out of /repo with rsync",
		Details: "Both ends need rsync. Nothing that is pulled is in .git, setuid, a device, or a link that leads out of the folder.",
		Example: "bulkhead repo sync shop:try --push ./shop\nbulkhead -m prod repo sync shop:try --path reports --pull ./reports",
	}}
	cmd := command[syncing, syncing]{Operation: op, perform: s.sync, show: func(w io.Writer, _ syncing) { fmt.Fprintln(w, "synced") }}.cobra(s)
	cmd.MarkFlagsOneRequired("push", "pull")
	cmd.MarkFlagsMutuallyExclusive("push", "pull")
	return cmd
}

func (s *session) sync(ctx context.Context, p syncing) (syncing, error) {
	if p.Push+p.Pull == "" {
		return p, api.Errorf(api.CodeUsage, "the local path is empty").Try("Write . for the current folder")
	}
	if p.Path != "" && !filepath.IsLocal(p.Path) {
		return p, api.Errorf(api.CodeUsage, "%q is not within /repo", p.Path).Try("Give --path relative to /repo")
	}
	inRepo := path.Join("/repo", filepath.ToSlash(p.Path))
	// This also gives a refusal its own words and exit code, which rsync would hide.
	probe := "set -- " + shellescape.Quote(inRepo) + "; command -v rsync >/dev/null || exit 3; "
	if p.Pull != "" {
		probe += refuseBulk
	}
	probe += `test -d "$1" && cd "$1" && ` + listLifted
	var lifted strings.Builder
	found, err := call(ctx, s, api.TermConnect, api.TermParams{Repo: p.Repo, Command: probe}, api.Attachments{Stdout: &lifted})
	if err != nil {
		return p, err
	}
	if found.Code == 3 {
		return p, api.Errorf(api.CodeUnsupported, "the repo's host has no rsync").Try("Install it there", "apt-get", "install", "rsync")
	}
	if found.Code == 4 {
		return p, api.Errorf(api.CodeFailed, "with its holes and hard links, %q would take more than four times the size of the repo", inRepo).
			Try("Pull a part of it with --path")
	}
	args, err := s.rsyncArgs(p, inRepo, found.Code == 0)
	if err != nil {
		return p, err
	}
	cmd := exec.CommandContext(ctx, "rsync", append(s.spareLifted(p, lifted.String()), args...)...)
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.Env = append(os.Environ(), syncRepoVariable+"="+p.Repo)
	cmd.Stdout, cmd.Stderr = s.stderr, s.stderr
	s.progress("copy files")
	if err := cmd.Run(); errors.Is(err, exec.ErrNotFound) {
		return p, api.Errorf(api.CodeUnsupported, "rsync is not installed here").Try("Install rsync")
	} else if err != nil {
		return p, api.Errorf(api.CodeFailed, "rsync failed: %v", err).Try("Fix what it printed; the same command then carries on")
	}
	return p, nil
}

// refuseBulk exits with 4 for what rsync would read for hours, and write out in full.
const refuseBulk = `read -r total _ < <(du -slk --apparent-size "$1" 2>/dev/null); ((total <= 4 * $(df -k --output=size /repo | tail -n 1))) || exit 4; `

// listLifted prints the env files whose values were moved to the secret store, each with a NUL.
const listLifted = `{ find . -maxdepth 4 -type f '(' -name '.env*' -o -name '*.env' ')' -size -2049k ` +
	`-exec grep -lZE '` + reference.Prefix + `\w+\` + reference.Suffix + `' {} + 2>/dev/null | head -zn 1000; true; }`

// spareLifted returns the options that keep those files out of a folder's copy, where both sides have one. A push
// would bring their secrets into the image, and a pull replace what may be the only copy that can be read.
func (s *session) spareLifted(p syncing, list string) (options []string) {
	for name := range strings.SplitSeq(list, "\x00") {
		name, listed := strings.CutPrefix(name, "./")
		if _, err := os.Lstat(filepath.Join(p.Push+p.Pull, name)); listed && filepath.IsLocal(name) && err == nil {
			s.warn(fmt.Sprintf("%q is left as it is, since its secrets were lifted; to copy it anyway, sync that file alone", name))
			// Any one character stands for each that a pattern would take for its own.
			options = append(options, "--exclude=/"+strings.NewReplacer("*", "?", "[", "?", `\`, "?").Replace(name))
		}
	}
	return options
}

// syncRepoVariable carries the repo's name, whose colon rsync would take for the end of a host's.
const syncRepoVariable = "BULKHEAD_SYNC_REPO"

func (s *session) rsyncArgs(p syncing, inRepo string, isFolder bool) ([]string, error) {
	self, selfErr := os.Executable()
	here, err := filepath.Abs(p.Push + p.Pull)
	if err := errors.Join(selfErr, err); err != nil {
		return nil, err
	}
	shell := fmt.Sprintf(`"%s" --machine=%s machine shell --`, strings.ReplaceAll(self, `"`, `""`), s.remote.name)
	args := []string{"--recursive", "--links", "--perms", "--times", "--sparse", "--protect-args", "--rsh", shell}
	if p.Delete {
		args = append(args, "--delete")
	}
	if p.Pull != "" {
		if isFolder {
			inRepo += "/"
		}
		return append(args, "--safe-links", "--exclude=.[gG][iI][tT]", "--chmod=ug-s,o-w", "repo:"+inRepo, here+"/"), nil
	}
	if info, err := os.Stat(here); err != nil {
		return nil, err
	} else if info.IsDir() {
		here += "/"
	}
	return append(args, here, "repo:"+inRepo), nil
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
