package api

import "time"

// The operations that keep and use a way back.
var (
	RepoCheckpoint = Operation[CheckpointParams, Checkpoint]{Info{
		Name: "repo.checkpoint", Effect: Changes, Summary: "Take a checkpoint, a snapshot that the repo can be reset to",
		Details: "The repo goes on running. The checkpoint stays until `repo forget` removes it, or production needs its space.",
		Example: `bulkhead repo checkpoint --name shop --message "before the migration"`,
	}}
	RepoCheckpoints = Operation[Named, []Checkpoint]{Info{
		Name: "repo.checkpoints", Effect: Reads, Summary: "List a repo's checkpoints, newest first",
		Details: "HOLDS is the space that comes free when a checkpoint and those before it are removed, beyond what those hold.",
		Example: "bulkhead repo checkpoints --name shop",
	}}
	RepoReset = Operation[ResetParams, Reset]{Info{
		Name: "repo.reset", Effect: Destroys, Summary: "Take a repo back to a checkpoint",
		Details: "What it replaces is kept as a new checkpoint. The repo's name, socket, ports, masks and fork rules stay. last-good is the checkpoint from before the latest Docker calls that removed something; if that is not clear, the reset lists the candidates and changes nothing.",
		Example: "bulkhead repo reset --name shop:try\nbulkhead repo reset --name shop --to last-good",
	}}
	RepoForget = Operation[ForgetParams, Checkpoint]{Info{
		Name: "repo.forget", Effect: Destroys, Summary: "Remove a checkpoint",
		Details: "Only root can remove one of a grand.",
		Example: "bulkhead repo forget --name shop:try --checkpoint ID",
	}}
	RepoUndelete = Operation[UndeleteParams, Restored]{Info{
		Name: "repo.undelete", Effect: Changes, Summary: "Bring a repo back from the trash, stopped",
		Example: "bulkhead repo undelete --name shop",
	}}
	RepoPurge = Operation[PurgeParams, Deleted]{Info{
		Name: "repo.purge", Effect: Destroys, Summary: "Destroy a repo that is in the trash, for good; only root can, or a fork's owner",
		Example: "bulkhead repo purge --name shop --confirm shop",
	}}
	RepoRenew = Operation[RenewParams, Repo]{Info{
		Name: "repo.renew", Effect: Changes, Summary: "Change when a fork expires",
		Example: "bulkhead repo renew --name shop:try --ttl 30d",
	}}
	RepoResize = Operation[ResizeParams, Repo]{Info{
		Name: "repo.resize", Effect: Changes, Summary: "Raise the size of a repo, running or not",
		Example: "bulkhead repo resize --name shop --size 50G",
	}}
)

// LastGood stands for the checkpoint from before the latest run of calls that destroyed data.
const LastGood = "last-good"

// The values of ResetParams.Secrets.
const (
	SecretsCurrent    = "current"
	SecretsCheckpoint = "checkpoint"
)

// DeletedSubject is implemented by the parameters of an operation on a repo in the trash.
type DeletedSubject interface {
	DeletedName() string
}

// InTrash names a repo in the trash.
type InTrash struct {
	Name string `json:"name" arg:"" help:"the deleted repo: its GUID, or its name for the last one of that name"`
}

// DeletedName implements DeletedSubject.
func (p InTrash) DeletedName() string { return p.Name }

// CheckpointParams are the parameters of RepoCheckpoint.
type CheckpointParams struct {
	Named
	Message string `json:"message" help:"a note on what it is for"`
}

// ResetParams are the parameters of RepoReset.
type ResetParams struct {
	Named
	To            string   `json:"to" help:"a checkpoint's id, or last-good; without it, a fork goes back to how it began"`
	Secrets       string   `json:"secrets,omitempty" help:"where secrets have changed since, keep the values that are current or those of the checkpoint: current or checkpoint"`
	RestoreSecret []string `json:"restore_secret,omitempty" help:"take this key's value from the checkpoint, and keep the others current"`
}

// AuditTarget implements Described.
func (p ResetParams) AuditTarget() string { return p.To }

// ForgetParams are the parameters of RepoForget.
type ForgetParams struct {
	Named
	Checkpoint string `json:"checkpoint" required:"" help:"the checkpoint's id"`
}

// AuditTarget implements Described.
func (p ForgetParams) AuditTarget() string { return p.Checkpoint }

// UndeleteParams are the parameters of RepoUndelete.
type UndeleteParams struct {
	InTrash
	As string `json:"as" help:"give it this name, or a fork this tag, if its own is taken"`
}

// PurgeParams are the parameters of RepoPurge.
type PurgeParams struct {
	InTrash
	Confirm string `json:"confirm" required:"" help:"the repo's name once more"`
}

// RenewParams are the parameters of RepoRenew.
type RenewParams struct {
	Named
	TTL string `json:"ttl" help:"how long from now until it goes to the trash, as in 12h, 30d or never (default 7d)"`
}

// ResizeParams are the parameters of RepoResize.
type ResizeParams struct {
	Named
	Size string `json:"size" required:"" help:"how much the repo can hold from now on, as in 50G"`
}

// Checkpoint is a moment that a repo can go back to.
type Checkpoint struct {
	ID     string    `json:"id"`
	Time   time.Time `json:"time"`
	Reason string    `json:"reason"`
	// Removed says what the Docker call after it removed, if that is known.
	Removed string `json:"removed,omitempty"`
	// Holds is the bytes that it has and the next checkpoint, or the repo, does not. Only RepoCheckpoints measures it.
	Holds *int64 `json:"holds,omitempty"`
}

// Reset is a repo after a reset to one checkpoint, and the one that holds what that replaced.
type Reset struct {
	Repo
	To       Checkpoint `json:"to"`
	Replaced Checkpoint `json:"replaced,omitzero"`
}

// Restored is a repo that is back from the trash, and what LastGood stands for in it.
type Restored struct {
	Repo
	LastGood Checkpoint `json:"last_good,omitzero"`
}
