package api

import "time"

// The operations on mirrors. The input of each but RepoClose is a MirrorInput, as JSON.
var (
	MirrorCreate = Operation[MirrorCreateParams, Refreshed]{Info{
		Name: "mirror.create", Effect: Changes, Summary: "Copy a stack that stays where it runs, so that it can be forked",
		Details: "The source is only read. A mirror has stand-ins for its credentials, and with --rules no personal data. Nothing runs in it; fork it.",
		Example: "bulkhead mirror create --name copy --from /srv/shop --from-docker ssh://root@shop.example.com --rules rules.yaml --every 6h\n" +
			"bulkhead mirror create --name copy --from ./shop --database db\nbulkhead mirror create --name copy --from-repo shop --rules rules.yaml",
	}}
	MirrorPlan = Operation[MirrorSource, Draft]{Info{
		Name: "mirror.plan", Effect: Changes, Summary: "Print a draft of the rules for a source, with a guess and a preview for each column",
		Example: "bulkhead mirror plan --from /srv/shop --from-docker ssh://root@shop.example.com",
	}}
	MirrorRefresh = Operation[MirrorRefreshParams, Refreshed]{Info{
		Name: "mirror.refresh", Effect: Changes, Summary: "Copy a mirror's source again",
		Details: "Forks keep the data that they were made with, and a refresh that fails leaves the last copy. Each flag replaces a setting, for later refreshes too.",
		Example: "bulkhead mirror refresh --name copy\nbulkhead mirror refresh --name copy --rules rules.yaml",
	}}
	RepoClose = Operation[CloseParams, Repo]{Info{
		Name: "repo.close", Effect: Changes, Summary: "Close a grand and its forks to members and agents, who fork its mirror instead",
		Example: "bulkhead repo close --name shop --mirror copy\nbulkhead repo close --name shop --reopen",
	}}
)

// MirrorSource says what a mirror is made from. Its paths are those of the daemon's host, or of the source's.
type MirrorSource struct {
	From       string   `json:"from" help:"the compose folder; with --from-docker, the one on Docker's host from which the stack was started"`
	FromDocker string   `json:"from_docker" help:"the Docker that the stack runs on, as a socket or ssh://[USER@]HOST[:PORT]"`
	FromRepo   string   `json:"from_repo" help:"a grand on this host"`
	Database   []string `json:"database" help:"fill this service from a PostgreSQL or MySQL URL, which is asked for or read from standard input"`
	PlainCopy  []string `json:"plain_copy" help:"copy this service's data as it lies, although that may be inconsistent"`
}

// OptionalName implements OptionalSubject, so that a grand's own policy judges who copies it.
func (s MirrorSource) OptionalName() string { return s.FromRepo }

// AuditTarget implements Described.
func (s MirrorSource) AuditTarget() string { return s.From }

// MirrorCreateParams are the parameters of MirrorCreate.
type MirrorCreateParams struct {
	Name string `json:"name" arg:"" help:"the new mirror's name"`
	MirrorSource
	Every     string `json:"every" help:"how long after one refresh the next begins, as in 6h or 1d (default never)"`
	Size      string `json:"size" help:"how much the mirror can hold; only what it uses takes space (default 10G, or the grand's size)"`
	NoEncrypt bool   `json:"no_encrypt" help:"leave the image unencrypted"`
}

// AuditTarget implements Described.
func (p MirrorCreateParams) AuditTarget() string { return p.Name }

// MirrorRefreshParams are the parameters of MirrorRefresh.
type MirrorRefreshParams struct {
	Named
	Database  []string `json:"database" help:"give this service a new URL, which is asked for or read from standard input"`
	PlainCopy []string `json:"plain_copy" help:"copy this service's data as it lies, although that may be inconsistent"`
	Every     string   `json:"every" help:"how long after one refresh the next begins, as in 6h, 1d or never"`
}

// MirrorInput is what policy and the audit log must not see.
type MirrorInput struct {
	// Rules is nil if none were given.
	Rules *string `json:"rules"`
	// URLs are in the order of the parameter Database.
	URLs []string `json:"urls"`
}

// CloseParams are the parameters of RepoClose.
type CloseParams struct {
	Named
	Mirror string `json:"mirror" help:"the mirror that a refusal is to name"`
	Reopen bool   `json:"reopen" help:"let members and agents fork the grand again"`
}

// AuditTarget implements Described.
func (p CloseParams) AuditTarget() string { return p.Mirror }

// MirrorStatus is that of a mirror, or of a fork of one.
type MirrorStatus struct {
	// Name is the mirror's. Source and Every are set only for the mirror itself.
	Name   string `json:"name"`
	Source string `json:"source,omitempty"`
	Every  string `json:"every,omitempty"`
	// Copied is when the refresh began that this repo's data is from.
	Copied     time.Time `json:"copied"`
	Anonymized bool      `json:"anonymized"`
	Refreshing bool      `json:"refreshing"`
	// Failed and Error are of the mirror's last refresh, if that failed.
	Failed time.Time `json:"failed,omitzero"`
	Error  string    `json:"error,omitempty"`
}

// Refreshed is a mirror, and the files that were fetched for it. Databases and images are not counted.
type Refreshed struct {
	Repo
	Files int64 `json:"files"`
	Bytes int64 `json:"bytes"`
}

// Draft is the result of MirrorPlan.
type Draft struct {
	Rules string `json:"rules"`
}
