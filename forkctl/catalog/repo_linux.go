// Package catalog is the record of which repos exist, and of the operation
// that is under way on each.
//
// It is a bbolt file on the host's disk, which a full pool cannot keep from
// being written. Each record has a copy beside the images, from which a catalog
// that is lost, damaged or out of date is rebuilt.
package catalog

import (
	"time"

	"bulkhead/egress"
	"bulkhead/forkctl/ownership"
	"bulkhead/isolate"
)

// Kind says whether a repo is production.
type Kind string

// The kinds of repo.
const (
	Grand   Kind = "grand"
	Fork    Kind = "fork"
	Scratch Kind = "scratch"
	// Mirror is guarded and kept as a grand is, but like a fork it has stand-ins and no way out.
	Mirror Kind = "mirror"
)

// IsGrand holds for anything that is not known to be expendable.
func (k Kind) IsGrand() bool { return k != Fork && k != Scratch }

// IsProduction holds for a grand that is no mirror: its cell has real credentials and a link to the host.
func (k Kind) IsProduction() bool { return k.IsGrand() && k != Mirror }

// Intent names an operation of several steps. It is stored before the first
// and cleared after the last, so one found at start-up was cut short.
type Intent string

// The intents.
const (
	Creating  Intent = "creating"
	Forking   Intent = "forking"
	Starting  Intent = "starting"
	Stopping  Intent = "stopping"
	Resetting Intent = "resetting"
	Applying  Intent = "applying"
	Trashing  Intent = "trashing"
	Deleting  Intent = "deleting"
)

func (i Intent) makes() bool { return i == Creating || i == Forking }

// EndsInRemoval holds if a repo that a crash left like this is to be removed.
func (i Intent) EndsInRemoval() bool { return i.makes() || i == Deleting }

// IsExclusive holds while the repo's image is missing or about to be, so that nothing else may use it.
func (i Intent) IsExclusive() bool { return i.EndsInRemoval() || i == Resetting || i == Trashing }

// DesiredState is what a person last asked of a repo; it is empty before `up` or `down`.
type DesiredState string

// The desired states.
const (
	Up   DesiredState = "up"
	Down DesiredState = "down"
	// Undeleted is a repo that was up when it went to the trash, and is back.
	// It stays down until `up` or `reset`: what it holds may be the damage.
	Undeleted DesiredState = "restored"
)

// IsDown reports whether the repo's containers are to stay stopped.
func (d DesiredState) IsDown() bool { return d == Down || d == Undeleted }

// Work says what would be lost with a fork.
type Work string

// The states of a fork's work.
const (
	WorkUnreviewed Work = ""
	// WorkNone is a fork that nobody has used since its starting point.
	WorkNone Work = "none"
	// WorkReviewed is one that nobody has used since a diff showed its changes.
	WorkReviewed Work = "reviewed"
)

// Repo is all that is kept about one repo outside its image.
type Repo struct {
	GUID       string `json:"guid"`
	Name       string `json:"name"`
	Kind       Kind   `json:"kind"`
	Parent     string `json:"parent,omitempty"`
	ParentGUID string `json:"parent_guid,omitempty"`
	// NetworkID picks the repo's host ids and link addresses. LineageID is that
	// of the repo that was created rather than forked.
	NetworkID int       `json:"network_id"`
	LineageID int       `json:"lineage_id"`
	Size      int64     `json:"size"`
	Encrypted bool      `json:"encrypted"`
	Created   time.Time `json:"created"`
	CreatedBy uint32    `json:"created_by"`
	// Ownership is nil in a grand, and in what the first release made; read it with Owners.
	Ownership *ownership.Ownership `json:"ownership,omitempty"`
	// Private marks a repo that holds its creator's own files.
	Private bool `json:"private,omitempty"`
	// Shared marks a fork that another user has worked in. It cannot become Private.
	Shared bool `json:"shared,omitempty"`
	// Project is the compose project name that the folder had where it came from.
	Project string          `json:"project,omitempty"`
	Grants  []isolate.Grant `json:"grants,omitempty"`
	// Withheld are the paths that ancestors were granted.
	Withheld []string `json:"withheld,omitempty"`
	Egress   Egress   `json:"egress,omitzero"`

	Intent  Intent       `json:"intent,omitempty"`
	Desired DesiredState `json:"wish,omitempty"`
	// Unprepared marks a fork whose fork() hook has yet to succeed. Nobody gets in.
	Unprepared bool `json:"unprepared,omitempty"`
	// NeedsRekey marks a scratch repo with stand-ins whose databases are re-keyed by its first up hook.
	NeedsRekey bool `json:"needs_rekey,omitempty"`
	// Resume are the containers to start with the cell.
	Resume []Container `json:"resume,omitempty"`
	// Checkpoints are oldest first. ResetTo is the one that Resetting goes to.
	Checkpoints []Checkpoint `json:"checkpoints,omitempty"`
	ResetTo     string       `json:"reset_to,omitempty"`
	// ResetSecrets are the keys that Resetting gives the checkpoint's values.
	ResetSecrets []string `json:"reset_secrets,omitempty"`
	// Expires is when a fork goes to the trash, and Trashed when a repo did.
	Expires time.Time `json:"expires,omitzero"`
	Trashed time.Time `json:"trashed,omitzero"`
	// The stamps are those two on the monotonic clock; read them with Deadline.
	ExpiresStamp Stamp       `json:"expires_stamp,omitempty"`
	TrashedStamp Stamp       `json:"trashed_stamp,omitempty"`
	Work         Work        `json:"work,omitempty"`
	Reclaimed    []Reclaimed `json:"reclaimed,omitempty"`
	// HostPorts keeps a fork's loopback ports the same from start to start.
	HostPorts map[string]uint16 `json:"host_ports,omitempty"`
	Backup    Backup            `json:"backup,omitzero"`
	// Copy is set in a mirror and its forks, and Refresh in the mirror alone.
	Copy    Copy    `json:"copy,omitzero"`
	Refresh Refresh `json:"refresh,omitzero"`
	// ClosedFor is the name of the mirror that members and agents must fork in place of this grand.
	// A fork has it once that grand is gone.
	ClosedFor string `json:"closed_for,omitempty"`
}

// Copy says which refresh of a mirror a repo's data is from.
type Copy struct {
	Time time.Time `json:"time"`
	// Rules is the digest of those that anonymized it, or empty.
	Rules string `json:"rules,omitempty"`
}

// Refresh is a mirror's schedule and its last try. How to reach its source is sealed in the vault.
type Refresh struct {
	Source string        `json:"source"`
	Every  time.Duration `json:"every,omitempty"`
	Last   time.Time     `json:"last"`
	Error  string        `json:"error,omitempty"`
}

// Owners says who has a fork or scratch repo. The first release shared all but the private ones with everyone.
func (r Repo) Owners() ownership.Ownership {
	switch {
	case r.Ownership != nil:
		return *r.Ownership
	case r.Private || r.Kind.IsGrand():
		return ownership.Ownership{}
	}
	return ownership.Ownership{SharedWith: []ownership.Principal{ownership.Members}}
}

// HasWork reports whether a fork or scratch repo may hold something that forking again would not bring back.
func (r Repo) HasWork() bool { return r.Work != WorkNone && !r.Unprepared }

// Backup is a grand's last good backup. Where it went is sealed in the vault.
type Backup struct {
	Time     time.Time `json:"time,omitzero"`
	Snapshot string    `json:"snapshot,omitempty"`
	Keep     string    `json:"keep,omitempty"`
	Failed   time.Time `json:"failed,omitzero"`
	Verified time.Time `json:"verified,omitzero"`
	// VerifyFailed is zero once a verification has passed since.
	VerifyFailed time.Time `json:"verify_failed,omitzero"`
	// Thinned is when Keep was last applied to the store.
	Thinned time.Time `json:"thinned,omitzero"`
	// Grants are the granted paths that the snapshot has, and ExcludedGrants those that root has left out.
	Grants         []string `json:"grants,omitempty"`
	ExcludedGrants []string `json:"excluded_grants,omitempty"`
}

// Egress is what a repo and its forks may reach.
type Egress struct {
	Access egress.Access `json:"access,omitempty"`
	// Limits are kept the same as those of Origin, the GUID of the ancestor that was created, for as long as it exists.
	Limits egress.Limits `json:"limits,omitzero"`
	Origin string        `json:"origin,omitempty"`
}

// Container is a container as it was while it ran.
type Container struct {
	ID        string `json:"id"`
	Paused    bool   `json:"paused,omitempty"`
	Unhealthy bool   `json:"unhealthy,omitempty"`
}
