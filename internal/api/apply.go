package api

// RepoApply carries reviewed files from a fork to its parent.
var RepoApply = Operation[ApplyParams, Applied]{Info{
	Name: "repo.apply", Effect: Destroys, Summary: "Copy a fork's reviewed file changes to its parent",
	Details: "An agent needs an administrator's approval for each digest. If a path has changed on both sides, nothing is carried. Hook files, compose files, Dockerfiles, .env files, symlinks, " +
		"setuid files and what containers write to are carried only when named; .git never is. Volumes, images and containers " +
		"stay where they are, and `repo up` is a separate step.",
	Example: "bulkhead repo apply --name shop:try --digest DIGEST --rehearse\nbulkhead repo apply --name shop:try --digest DIGEST web/www compose.yaml",
}}

// ApplyParams are the parameters of RepoApply.
type ApplyParams struct {
	Named
	Digest   string   `json:"digest" required:"" help:"the digest that repo diff printed, so that only what was reviewed is carried"`
	Path     []string `json:"path" help:"carry only this file or folder, as PATH does"`
	Rehearse bool     `json:"rehearse" help:"leave the parent alone, and try the apply and then up on a fresh fork of it"`
	Keep     bool     `json:"keep" help:"keep the rehearsal's fork for a day, even if all went well"`
}

// AuditTarget implements Described.
func (p ApplyParams) AuditTarget() string {
	if p.Rehearse {
		return "rehearsal of " + p.Digest
	}
	return p.Digest
}

// Applied is what an apply did, or in a rehearsal would do.
type Applied struct {
	Name    string       `json:"name"`
	Parent  string       `json:"parent"`
	Carried []FileChange `json:"carried"`
	Held    []FileChange `json:"held"`
	// Checkpoint is the parent as it was just before.
	Checkpoint Checkpoint `json:"checkpoint,omitzero"`
	Rehearsed  bool       `json:"rehearsed"`
	// Rehearsal is the fork that it was tried on, if that was kept.
	Rehearsal string `json:"rehearsal,omitempty"`
}
