package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"bulkhead/internal/api"
)

func repoCommands(s *session) []*cobra.Command {
	return append([]*cobra.Command{
		repoCreate(s),
		repoDiff(s),
		repoReport(s),
		repoApply(s),
		repoFetch(s),
		repoPreview(s),
		secretCommands(s),
		command[api.Named, api.Repo]{Operation: api.RepoUp, show: showRepo}.cobra(s),
		command[api.DownParams, api.Repo]{Operation: api.RepoDown, show: showState}.cobra(s),
		command[api.ForkParams, api.Fork]{Operation: api.RepoFork, show: s.showFork}.cobra(s),
		command[api.ListParams, []api.Repo]{Operation: api.RepoList, show: showList}.cobra(s),
		command[api.Named, api.Repo]{Operation: api.RepoStatus, show: showRepo}.cobra(s),
		command[api.Named, api.Env]{Operation: api.RepoEnv, show: showEnv, perform: s.env}.cobra(s),
		repoTunnel(s),
		repoSync(s),
		repoExport(s),
		command[api.GrantParams, api.Repo]{Operation: api.RepoGrant, show: showRepo}.cobra(s),
		command[api.DeleteParams, api.Deleted]{Operation: api.RepoDelete, show: s.showDeleted}.cobra(s),
		command[api.ShareParams, api.Repo]{Operation: api.RepoShare, show: showShares}.cobra(s),
		command[api.CloseParams, api.Repo]{Operation: api.RepoClose, show: showRepo}.cobra(s),
		repoKey(s),
		repoBackup(s),
		repoRestore(s),
	}, undoCommands(s)...)
}

// repoState says "running" only if the application does.
func repoState(repo api.Repo) string {
	if repo.State == "running" && repo.Health != "healthy" {
		return cmp.Or(repo.Health, "starting")
	}
	return repo.State
}

func showState(w io.Writer, repo api.Repo) { fmt.Fprintf(w, "%s is %s\n", repo.Name, repoState(repo)) }

func showShares(w io.Writer, repo api.Repo) {
	fmt.Fprintf(w, "%s is shared with %s\n", repo.Name, cmp.Or(strings.Join(repo.SharedWith, ", "), "nobody"))
}

func (s *session) showDeleted(w io.Writer, repo api.Deleted) {
	if repo.InTrash {
		fmt.Fprintf(w, "moved %s to the trash for 7 days\nBring it back with: %s\n", repo.Name, s.commandLine("repo", "undelete", "--name", repo.Name))
	} else {
		fmt.Fprintf(w, "deleted %s\n", repo.Name)
	}
}

func showEnv(w io.Writer, env api.Env) {
	fmt.Fprintf(w, "export DOCKER_HOST=%s\n", shellescape.Quote(env.DockerHost))
	for _, name := range slices.Sorted(maps.Keys(env.Secrets)) {
		fmt.Fprintf(w, "export %s=%s\n", shellescape.Quote(name), shellescape.Quote(env.Secrets[name]))
	}
}

func showList(w io.Writer, repos []api.Repo) {
	rows := [][]string{{"NAME", "KIND", "STATE", "OCCUPIES", "SIZE", "CREATED", "EXPIRES", "PORTS"}}
	for _, repo := range repos {
		var ports []string
		for _, port := range repo.Ports {
			ports = append(ports, portText(port))
		}
		rows = append(rows, []string{
			repo.Name, repo.Kind, repoState(repo), bytesText(repo.Occupied), bytesText(repo.Size), ago(repo.Created), expiry(repo), strings.Join(ports, ", "),
		})
	}
	table(w, rows)
}

func ago(moment time.Time) string {
	return strings.ToLower(units.HumanDuration(time.Since(moment))) + " ago"
}

func bytesText(bytes int64) string { return units.BytesSize(float64(bytes)) }

func expiry(repo api.Repo) string {
	if repo.Expires.IsZero() {
		return "never"
	}
	return "in " + strings.ToLower(units.HumanDuration(time.Until(repo.Expires)+time.Second))
}

// portText also has the number that was asked for, where the host has another, as in a fork.
func portText(port api.Port) string {
	asked := fmt.Sprintf("%d:", port.Port)
	if strings.HasSuffix(port.Host, fmt.Sprintf(":%d", port.Port)) {
		asked = ""
	}
	return fmt.Sprintf("%s -> %s%d/%s", cmp.Or(port.Host, "unpublished"), asked, port.ContainerPort, port.Protocol)
}

func showRepo(w io.Writer, repo api.Repo) {
	kind, encryption := repo.Kind, "unencrypted"
	if repo.Parent != "" {
		kind += " of " + repo.Parent
	}
	if repo.Encrypted {
		encryption = "encrypted"
	}
	rows := [][]string{
		{"Name", repo.Name}, {"Kind", kind}, {"State", repoState(repo)},
		{"Size", bytesText(repo.Size) + ", " + encryption + "; occupies " + bytesText(repo.Occupied)}, {"Expires", expiry(repo)},
		{"GUID", repo.GUID}, {"Network", strconv.Itoa(repo.NetworkID)}, {"Socket", repo.Socket},
	}
	if repo.Owner != "" {
		rows = append(rows, []string{"Owner", repo.Owner})
	}
	if len(repo.SharedWith) > 0 {
		rows = append(rows, []string{"Shared with", strings.Join(repo.SharedWith, ", ")})
	}
	if repo.Kind == "grand" {
		rows = append(rows, []string{"Backup", backupText(repo.Backup, repo.Grants)})
	}
	rows = append(rows, mirrorRows(repo)...)
	if len(repo.NewerPrograms) > 0 {
		rows = append(rows, []string{"Upgrade", "the host has a newer " + strings.Join(repo.NewerPrograms, ", ") + "; `repo down` and `repo up` switch to them"})
	}
	if len(repo.StandIns) > 0 {
		rows = append(rows, []string{"Stand-ins", some(repo.StandIns)})
	}
	if len(repo.Inherited) > 0 {
		rows = append(rows, []string{"Inherited", some(repo.Inherited)})
	}
	for _, grant := range repo.Grants {
		if grant.ReadOnly {
			grant.Path += " (read-only)"
		}
		rows = append(rows, []string{"Grant", grant.Path})
	}
	for _, port := range repo.Ports {
		rows = append(rows, []string{"Port", fmt.Sprintf("%s (%s)", portText(port), cmp.Or(port.Error, port.Container))})
	}
	table(w, rows)
	if len(repo.Containers) == 0 {
		return
	}
	rows = [][]string{{}, {"CONTAINER", "IMAGE", "STATUS"}}
	for _, c := range repo.Containers {
		rows = append(rows, []string{c.Name, c.Image, c.Status})
	}
	table(w, rows)
	showFailures(w, repo.Failures)
}

func (s *session) showFork(w io.Writer, fork api.Fork) {
	showRepo(w, fork.Repo)
	rows := [][]string{{}, {"STEP", "TIME"}}
	for _, step := range fork.Steps {
		rows = append(rows, []string{step.Name, fmt.Sprintf("%.3f s", step.Seconds)})
	}
	table(w, rows)
	fmt.Fprintf(w, "\nEnter it with: %s\n", s.commandLine("term", "connect", "-r", fork.Name))
}
