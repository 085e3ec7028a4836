package api

import "strings"

// The operations on repos.
var (
	RepoCreate = Operation[CreateParams, Repo]{Info{
		Name: "repo.create", Effect: Changes, Summary: "Make a repo, empty or from a compose folder",
		Details: "It is a grand (production) repo unless you add --scratch. The folder is copied, and the original is left alone. Nothing runs until `repo up`.",
		Example: "bulkhead repo create --name shop --from ./shop\nbulkhead repo create --name play --scratch --ttl 12h",
	}}
	RepoUp = Operation[Named, Repo]{Info{
		Name: "repo.up", Effect: Changes, Summary: "Start a repo and wait until its services are healthy",
		Details: "It runs `docker compose up` in the repo, or the up() of its Bulkheadfile. Run it again to put changed files to work.",
		Example: "bulkhead repo up --name shop",
	}}
	RepoDown = Operation[DownParams, Repo]{Info{
		Name: "repo.down", Effect: Changes, Summary: "Stop a repo; its data stays",
		Example: "bulkhead repo down --name shop",
	}}
	RepoFork = Operation[ForkParams, Fork]{Info{
		Name: "repo.fork", Effect: Changes, Summary: "Make a running copy of a repo while it goes on serving",
		Details: "The fork has the parent's files, images, volumes and running containers, but not the values of its secrets. It can connect only to the outside hosts that are allowed for it.",
		Example: "bulkhead repo fork --parent shop --tag try",
	}}
	RepoList = Operation[ListParams, []Repo]{Info{
		Name: "repo.list", Effect: Reads, Summary: "List the repos",
		Example: "bulkhead repo list\nbulkhead repo list --trash",
	}}
	RepoStatus = Operation[Named, Repo]{Info{
		Name: "repo.status", Effect: Reads, Summary: "Show a repo with its containers and ports",
		Example: "bulkhead repo status --name shop:try",
	}}
	RepoEnv = Operation[Named, Env]{Info{
		Name: "repo.env", Effect: Reads, Summary: "Print the shell exports that point docker and compose at a repo",
		Example: `eval "$(bulkhead repo env --name shop:try)"`,
	}}
	RepoGrant = Operation[GrantParams, Repo]{Info{
		Name: "repo.grant", Effect: Changes, Summary: "Let a grand's containers bind a host path",
		Details: "Only root can grant, and only while the repo is down. Root in a container is root on that path, and forks do not get it.",
		Example: "bulkhead repo grant --name shop --path /srv/media --read-only",
	}}
	RepoDelete = Operation[DeleteParams, Deleted]{Info{
		Name: "repo.delete", Effect: Destroys, Summary: "Delete a repo; its forks stay",
		Details: "It goes to the trash for 7 days, with its checkpoints, keys and secrets. A fork that nobody has worked in is gone at once, unless its parent is gone too.",
		Example: "bulkhead repo delete --name shop:try\nbulkhead repo delete --name shop --confirm shop",
	}}
	RepoShare = Operation[ShareParams, Repo]{Info{
		Name: "repo.share", Effect: Changes, Summary: "Let other users work in a fork of yours",
		Details: "They can do all that you can, except share it or destroy it for good. If an agent has run in it, they can only inspect and fork it.",
		Example: "bulkhead repo share --name shop:try --with bob\nbulkhead repo share --name shop:try --with bob --remove",
	}}
	Shutdown = Operation[None, None]{Info{
		Name: "shutdown", Effect: Changes, Summary: "Stop every repo, unmount everything and end the daemon",
		Details: "All data stays. The next daemon starts the grands that were up.",
	}}
)

// DefaultSize is the size of a repo that names none.
const DefaultSize = "10G"

// CreateParams are the parameters of RepoCreate.
type CreateParams struct {
	Private     bool     `json:"private" help:"let those with whom the scratch repo is shared only inspect and fork it"`
	Name        string   `json:"name" arg:"" help:"the new repo's name"`
	Size        string   `json:"size" help:"how much the repo can hold; only what it uses takes space (default 10G)"`
	NoEncrypt   bool     `json:"no_encrypt" help:"leave the image unencrypted"`
	Scratch     bool     `json:"scratch" help:"make a repo that is not production and is treated as a fork"`
	Grant       []string `json:"grant" help:"let containers bind this host path, as PATH or PATH:ro (root only)"`
	TTL         string   `json:"ttl" help:"when a scratch repo goes to the trash, as in 12h, 30d or never (default 7d)"`
	AllowEgress []string `json:"allow_egress" help:"let a scratch repo reach NAME[:PORT], *.DOMAIN[:PORT] or a set such as @registries"`
	StandIns    bool     `json:"stand_ins" help:"give a scratch repo stand-ins for the folder's credentials, as a fork gets"`
	// Seeded says that the call's input is a folder, whose compose project is Project.
	Seeded  bool   `json:"seeded"`
	Project string `json:"project"`
}

// AuditTarget implements Described.
func (p CreateParams) AuditTarget() string { return p.Name }

// ListParams are the parameters of RepoList.
type ListParams struct {
	Trash bool `json:"trash" help:"list the deleted repos instead"`
}

// DownParams are the parameters of RepoDown.
type DownParams struct {
	Named
	Unmount bool `json:"unmount" help:"also unmount the image, and lock it if it is encrypted"`
}

// ForkParams are the parameters of RepoFork.
type ForkParams struct {
	Private     bool     `json:"private" help:"let those with whom the fork is shared only inspect and fork it"`
	Parent      string   `json:"parent" arg:"" help:"the repo to fork"`
	Tag         string   `json:"tag" required:"" help:"the end of the fork's name, which is PARENT:TAG"`
	NoStart     bool     `json:"no_start" help:"leave the fork stopped until it is first used"`
	At          string   `json:"at" help:"fork the parent as it was at the checkpoint with this id"`
	TTL         string   `json:"ttl" help:"when the fork goes to the trash, as in 12h, 30d or never (default 7d)"`
	AllowEgress []string `json:"allow_egress" help:"let the fork reach NAME[:PORT], *.DOMAIN[:PORT] or a set such as @registries"`
	// ForAgent says that an agent is to run in the fork, so that it is refused where the agent's own would be.
	ForAgent bool `json:"for_agent,omitempty"`
}

// SubjectName implements Subject.
func (p ForkParams) SubjectName() string { return p.Parent }

// AuditTarget implements Described.
func (p ForkParams) AuditTarget() string { return p.Parent + ":" + p.Tag }

// GrantParams are the parameters of RepoGrant.
type GrantParams struct {
	Named
	Path     string `json:"path" required:"" help:"the absolute path on the host"`
	ReadOnly bool   `json:"read_only" help:"grant it for reading only"`
	Revoke   bool   `json:"revoke" help:"take the grant back"`
}

// AuditTarget implements Described.
func (p GrantParams) AuditTarget() string { return p.Path }

// DeleteParams are the parameters of RepoDelete.
type DeleteParams struct {
	Named
	Confirm string `json:"confirm" help:"the repo's name once more; a grand is not deleted without it"`
	Purge   bool   `json:"purge" help:"destroy a fork of yours for good, without the trash (not for agents)"`
}

// ShareParams are the parameters of RepoShare.
type ShareParams struct {
	Named
	With   []string `json:"with" required:"" help:"a user or a group, as group:NAME if a user has that name too; the group bulkhead is everyone"`
	Remove bool     `json:"remove" help:"take the share back, which ends their shells and connections"`
}

// AuditTarget implements Described.
func (p ShareParams) AuditTarget() string {
	if p.Remove {
		return "remove " + strings.Join(p.With, " ")
	}
	return strings.Join(p.With, " ")
}
