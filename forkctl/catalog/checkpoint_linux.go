package catalog

import "time"

// Cause is why a checkpoint was taken, which decides how long it is kept.
type Cause string

// The causes.
const (
	// Start is a fork's starting point, and Asked one that someone asked for.
	// Both stay until they are removed.
	Start Cause = "start"
	Asked Cause = "asked"
	// Loss precedes a call that destroys data.
	Loss Cause = "loss"
	// Replaced is what a reset replaced.
	Replaced Cause = "replaced"
	// Routine precedes a call that might, or comes from the schedule.
	Routine Cause = "routine"
	// Reviewed is the state of a fork that a diff showed, and that an apply takes its files from.
	Reviewed Cause = "reviewed"
)

// Checkpoint is a snapshot of a repo's image and secrets.
type Checkpoint struct {
	ID     string    `json:"id"`
	Time   time.Time `json:"time"`
	Reason string    `json:"reason"`
	Cause  Cause     `json:"cause"`
	// Stamp is Time on the monotonic clock; read it with TakenAt.
	Stamp Stamp `json:"stamp,omitempty"`
	// Removed is what the call after the checkpoint removed. It is nil if that is not known.
	Removed *Removed `json:"removed,omitempty"`
	// AfterUse says that the repo was used between the previous Loss checkpoint and this one.
	AfterUse bool `json:"after_use,omitempty"`
	// ResetTo is set if the checkpoint holds what a reset replaced.
	ResetTo string `json:"reset_to,omitempty"`
	// Digest names what a Reviewed checkpoint has changed.
	Digest string `json:"digest,omitempty"`
	// Size and Resume are the repo's at that time.
	Size   int64       `json:"size"`
	Resume []Container `json:"resume,omitempty"`
}

// Removed is the effect of one call.
type Removed struct {
	// Files is set if it replaces files of the working folder, as a deployment does.
	Files     bool   `json:"files,omitempty"`
	Container string `json:"container,omitempty"`
	// Volumes are the first few of VolumeCount. Empty volumes are not counted.
	Volumes     []string `json:"volumes,omitempty"`
	VolumeCount int      `json:"volume_count,omitempty"`
}

// Reclaimed is a checkpoint or a fork that was removed before its time, and that its users are told about.
type Reclaimed struct {
	At         Stamp      `json:"at"`
	Fork       string     `json:"fork,omitempty"`
	Checkpoint Checkpoint `json:"checkpoint,omitzero"`
}
