package cli

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"bulkhead/internal/api"
)

func undoCommands(s *session) []*cobra.Command {
	return []*cobra.Command{
		command[api.CheckpointParams, api.Checkpoint]{Operation: api.RepoCheckpoint, show: showCheckpoint("took")}.cobra(s),
		command[api.Named, []api.Checkpoint]{Operation: api.RepoCheckpoints, show: showCheckpoints}.cobra(s),
		command[api.ForgetParams, api.Checkpoint]{Operation: api.RepoForget, show: showCheckpoint("removed")}.cobra(s),
		command[api.ResetParams, api.Reset]{Operation: api.RepoReset, show: s.showReset}.cobra(s),
		command[api.UndeleteParams, api.Restored]{Operation: api.RepoUndelete, show: s.showRestored}.cobra(s),
		command[api.PurgeParams, api.Deleted]{Operation: api.RepoPurge, show: s.showDeleted}.cobra(s),
		command[api.RenewParams, api.Repo]{Operation: api.RepoRenew, show: showRepo}.cobra(s),
		command[api.ResizeParams, api.Repo]{Operation: api.RepoResize, show: showRepo}.cobra(s),
	}
}

func checkpointText(c api.Checkpoint) string {
	return fmt.Sprintf("%s (%s, %s)", c.ID, oneLine(c.Reason), ago(c.Time))
}

func showCheckpoint(verb string) func(io.Writer, api.Checkpoint) {
	return func(w io.Writer, c api.Checkpoint) { fmt.Fprintf(w, "%s checkpoint %s\n", verb, c.ID) }
}

func showCheckpoints(w io.Writer, checkpoints []api.Checkpoint) {
	rows := [][]string{{"ID", "TIME", "AGE", "HOLDS", "REASON"}}
	for _, c := range checkpoints {
		holds := "?"
		if c.Holds != nil {
			holds = bytesText(*c.Holds)
		}
		if c.Removed != "" {
			c.Reason += ", which removed " + c.Removed
		}
		rows = append(rows, []string{c.ID, c.Time.Local().Format(time.DateTime), ago(c.Time), holds, c.Reason})
	}
	table(w, rows)
}

func (s *session) showReset(w io.Writer, reset api.Reset) {
	fmt.Fprintf(w, "%s is back at %s, and %s\n", reset.Name, checkpointText(reset.To), repoState(reset.Repo))
	if reset.Replaced.ID != "" {
		fmt.Fprintf(w, "Undo this with: %s\n", s.commandLine("repo", "reset", "--name", reset.Name, "--to", reset.Replaced.ID))
	}
}

func (s *session) showRestored(w io.Writer, repo api.Restored) {
	fmt.Fprintf(w, "%s is back from the trash, and stopped\nStart it as it was with: %s\n", repo.Name, s.commandLine("repo", "up", "--name", repo.Name))
	if good := repo.LastGood; good.ID != "" {
		fmt.Fprintf(w, "Data was destroyed in it after %s. Go back there with: %s\n", checkpointText(good), s.commandLine("repo", "reset", "--name", repo.Name, "--to", good.ID))
	}
}
