package api

// RepoSync is the daemon's part of a push. The files themselves go through TermConnect.
var RepoSync = Operation[SyncParams, SyncTarget]{Info{Name: "repo.sync", Effect: Changes}}

// SyncParams are the parameters of RepoSync.
type SyncParams struct {
	Named
	// Checkpoint is set once the push is about to write.
	Checkpoint bool `json:"checkpoint"`
}

// AuditTarget implements Described.
func (p SyncParams) AuditTarget() string {
	if p.Checkpoint {
		return "push"
	}
	return "plan"
}

// SyncTarget is what a push must know of the repo.
type SyncTarget struct {
	// Written are the paths, from /repo, that containers can write to.
	Written []string `json:"written"`
	// Checkpoint is the one just taken of a grand.
	Checkpoint Checkpoint `json:"checkpoint,omitzero"`
}
