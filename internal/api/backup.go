package api

import "time"

// The operations on backups. Where a call names a store, its input is a backup.Target as JSON, which policy does not see.
var (
	RepoBackup = Operation[BackupParams, BackupResult]{Info{
		Name: "repo.backup", Effect: Changes, Summary: "Copy a running grand, with its secrets and settings, to a restic repository",
		Details: "Its writable grants are copied too. Only root can say where backups go and what they keep. The password comes from RESTIC_PASSWORD or RESTIC_PASSWORD_FILE, and the store's " +
			"credentials from restic's usual variables. After one good backup they are remembered. Keep the password elsewhere too.",
		Example: "RESTIC_PASSWORD_FILE=/root/password bulkhead repo backup --name shop --to sftp:vault:/srv/backups\n" +
			"systemctl enable --now bulkhead-backup@shop.timer",
	}}
	BackupList = Operation[BackupListParams, []Snapshot]{Info{
		Name: "repo.backup.list", Effect: Reads, Summary: "List backups, newest first",
		Example: "bulkhead repo backup list --name shop\nbulkhead repo backup list --from /mnt/backups",
	}}
	BackupVerify = Operation[BackupVerifyParams, VerifiedBackup]{Info{
		Name: "repo.backup.verify", Effect: Changes, Summary: "Restore a backup into a throw-away fork, and wait for its health checks",
		Example: "bulkhead repo backup verify --name shop",
	}}
	RepoRestore = Operation[RestoreParams, RestoredBackup]{Info{
		Name: "repo.restore", Effect: Changes, Summary: "Restore a backup as a new, stopped grand, on this machine or another",
		Details: "Only root can. It needs only the store and its password, and never replaces a repo.",
		Example: "RESTIC_PASSWORD_FILE=/root/password bulkhead repo restore --name shop --from sftp:vault:/srv/backups",
	}}
)

// BackupParams are the parameters of RepoBackup.
type BackupParams struct {
	Named
	To           string   `json:"to" help:"the restic repository, which is made if need be (default: the last one)"`
	Keep         string   `json:"keep" help:"how many daily, weekly, monthly and yearly backups stay, or all (default: as before, or 7d,4w,6m)"`
	ExcludeGrant []string `json:"exclude_grant,omitempty" help:"leave this writable grant out, from now on"`
	IncludeGrant []string `json:"include_grant,omitempty" help:"back up this grant again"`
}

// AuditTarget implements Described.
func (p BackupParams) AuditTarget() string { return p.To }

// BackupResult is a backup that has been made.
type BackupResult struct {
	Name     string `json:"name"`
	Snapshot string `json:"snapshot"`
	// Bytes is the size of its files, and Added how much of that was new to the store.
	Bytes int64 `json:"bytes"`
	Added int64 `json:"added"`
	// UnchangedFiles were not read.
	UnchangedFiles int `json:"unchanged_files"`
	// Grants are the granted paths that it has, and ExcludedGrants the writable ones that root has left out.
	Grants         []string `json:"grants,omitempty"`
	ExcludedGrants []string `json:"excluded_grants,omitempty"`
}

// BackupListParams are the parameters of BackupList.
type BackupListParams struct {
	Name string `json:"name" help:"list the backups of repos of this name"`
	From string `json:"from" help:"the restic repository (root only; default: that of --name)"`
}

// OptionalName implements OptionalSubject.
func (p BackupListParams) OptionalName() string { return p.Name }

// Snapshot is one backup in a store.
type Snapshot struct {
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
	Name string    `json:"name"`
	GUID string    `json:"guid"`
	Host string    `json:"host"`
}

// BackupVerifyParams are the parameters of BackupVerify.
type BackupVerifyParams struct {
	Named
	Snapshot string `json:"snapshot" help:"the backup's id (default: the newest)"`
}

// VerifiedBackup is a backup that came up, with how many containers.
type VerifiedBackup struct {
	Snapshot   Snapshot `json:"snapshot"`
	Containers int      `json:"containers"`
}

// RestoreParams are the parameters of RepoRestore.
type RestoreParams struct {
	Name      string   `json:"name" arg:"" help:"the name that the repo had"`
	From      string   `json:"from" required:"" help:"the restic repository"`
	Snapshot  string   `json:"snapshot" help:"the backup's id (default: the newest)"`
	As        string   `json:"as" help:"give the repo another name"`
	Size      string   `json:"size" help:"give the repo another size"`
	GrantTo   []string `json:"grant_to,omitempty" help:"PATH=PLACE: restore a granted path's files to a new or empty place, which the repo then sees at PATH"`
	NoEncrypt bool     `json:"no_encrypt" help:"leave the image unencrypted, even if it was encrypted"`
}

// AuditTarget implements Described.
func (p RestoreParams) AuditTarget() string { return p.Name }

// RestoredBackup is a new repo, and the backup that it was made of.
type RestoredBackup struct {
	Repo
	Snapshot Snapshot `json:"snapshot"`
}

// BackupStatus is a grand's last good backup.
type BackupStatus struct {
	Time     time.Time `json:"time,omitzero"`
	Snapshot string    `json:"snapshot,omitempty"`
	Keep     string    `json:"keep,omitempty"`
	// Failed is when a later one failed, and Verified when any last passed `repo backup verify`.
	Failed   time.Time `json:"failed,omitzero"`
	Verified time.Time `json:"verified,omitzero"`
	// VerifyFailed is when that last failed, unless it has passed since.
	VerifyFailed time.Time `json:"verify_failed,omitzero"`
	// Thinned is when Keep was last applied to the store.
	Thinned time.Time `json:"thinned,omitzero"`
	// Grants are the granted paths that the backup has, and ExcludedGrants those that root has left out.
	Grants         []string `json:"grants,omitempty"`
	ExcludedGrants []string `json:"excluded_grants,omitempty"`
}
