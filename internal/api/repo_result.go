package api

import (
	"path"
	"strings"
	"time"

	"bulkhead/internal/fault"
)

// Repo is a repo's status. Lists leave out Containers.
type Repo struct {
	Name  string `json:"name"`
	Kind  string `json:"kind"`
	State string `json:"state"`
	// Health is healthy, degraded or idle, for a repo whose dockerd runs.
	Health    string    `json:"health,omitempty"`
	GUID      string    `json:"guid"`
	Parent    string    `json:"parent,omitempty"`
	NetworkID int       `json:"network_id"`
	Socket    string    `json:"socket"`
	Size      int64     `json:"size"`
	Encrypted bool      `json:"encrypted"`
	Created   time.Time `json:"created"`
	// Owner and SharedWith are those of a fork or scratch repo.
	Owner      string   `json:"owner,omitempty"`
	SharedWith []string `json:"shared_with,omitempty"`
	// Occupied is what the repo and its checkpoints take in the pool, beyond what they share with their parent.
	Occupied int64 `json:"occupied"`
	// Expires is when a fork goes to the trash, or when what is in the trash is purged.
	Expires    time.Time    `json:"expires,omitzero"`
	Grants     []Grant      `json:"grants,omitempty"`
	Ports      []Port       `json:"ports"`
	Containers []Container  `json:"containers,omitempty"`
	Failures   []Failure    `json:"failures,omitempty"`
	Backup     BackupStatus `json:"backup,omitzero"`
	Mirror     MirrorStatus `json:"mirror,omitzero"`
	// ClosedFor is the mirror that members and agents must fork in place of this repo.
	ClosedFor string `json:"closed_for,omitempty"`
	// NewerPrograms are those of Docker's that the host has replaced since the repo started.
	NewerPrograms []string `json:"newer_programs,omitempty"`
	// StandIns name the credentials that a fork has stand-ins for, and Inherited those that it has the real values of.
	StandIns  []string `json:"stand_ins,omitempty"`
	Inherited []string `json:"inherited,omitempty"`
	// Lifted are the variables that RepoCreate moved from .env into the secret store.
	Lifted []string `json:"lifted,omitempty"`
}

// Grant is a host path that a grand's containers may bind.
type Grant struct {
	Path     string `json:"path"`
	ReadOnly bool   `json:"read_only"`
}

// ParseGrant reads PATH or PATH:ro.
func ParseGrant(text string) Grant {
	text, readOnly := strings.CutSuffix(text, ":ro")
	return Grant{path.Clean(text), readOnly}
}

// Port is a published port: Port and ContainerPort are the two halves of compose's 8080:80.
// Host is where it is reached on the host, unless Error says why not.
type Port struct {
	Container     string `json:"container"`
	Protocol      string `json:"protocol"`
	Port          uint16 `json:"port"`
	ContainerPort uint16 `json:"container_port"`
	Host          string `json:"host,omitempty"`
	Error         string `json:"error,omitempty"`
}

// Container is one of a repo's containers.
type Container struct {
	Name   string `json:"name"`
	Image  string `json:"image"`
	State  string `json:"state"`
	Status string `json:"status"`
}

// Failure is a container of a fork that has crashed, keeps restarting or is unhealthy.
type Failure struct {
	Container string `json:"container"`
	Problem   string `json:"problem"`
	// Log is the last that it printed, which is not to be trusted.
	Log  []string   `json:"log,omitempty"`
	Next fault.Next `json:"next"`
}

// Fork is a new fork, and how long each step took.
type Fork struct {
	Repo
	Steps []Step `json:"steps"`
	// EmptySecrets are the parent's keys that have no value in the fork.
	EmptySecrets []string `json:"empty_secrets,omitempty"`
}

// Step is one timed part of an operation.
type Step struct {
	Name    string  `json:"name"`
	Seconds float64 `json:"seconds"`
}

// Env is the environment that points Docker's clients at a repo.
type Env struct {
	DockerHost string `json:"docker_host"`
	// Secrets are the variables that stand for the repo's secrets. They hold no value.
	Secrets map[string]string `json:"secrets,omitempty"`
}

// Deleted names a repo that is gone.
type Deleted struct {
	Name string `json:"name"`
	// InTrash says that RepoUndelete can bring it back.
	InTrash bool `json:"in_trash"`
}
