package api

// RepoDiff compares a fork, or a scratch repo, with its starting point.
var RepoDiff = Operation[DiffParams, Diff]{Info{
	Name: "repo.diff", Effect: Reads, Summary: "Show what has changed in a fork since it was made",
	Details: "It shows the files in /repo, sums up volumes, containers and images, and prints the digest that `repo apply` takes.",
	Example: "bulkhead repo diff --name shop:try\nbulkhead repo diff --name shop:try --stat\nbulkhead repo diff --name shop:try --patch | git apply",
}}

// DiffParams are the parameters of RepoDiff.
type DiffParams struct {
	Named
	Stat      bool `json:"stat" help:"count each file's changed lines, and do not show them"`
	NameOnly  bool `json:"name_only" help:"list only the paths that changed"`
	Patch     bool `json:"patch" help:"give only a patch that git apply takes, byte for byte"`
	NoInspect bool `json:"no_inspect" help:"do not run the Bulkheadfile's inspect(), whose output is compared"`
}

// Diff is how a repo differs from its starting point. In all but Patch, odd
// names are quoted and hidden characters are spelled out.
type Diff struct {
	Name   string `json:"name"`
	Parent string `json:"parent,omitempty"`
	// ParentIsMirror says that the files can be fetched or rehearsed, and not applied.
	ParentIsMirror bool `json:"parent_is_mirror,omitempty"`
	// Digest is empty if no file has changed, and for a scratch repo.
	Digest     string         `json:"digest,omitempty"`
	Files      []FileChange   `json:"files"`
	Volumes    []VolumeChange `json:"volumes"`
	Containers []ObjectChange `json:"containers"`
	Images     []ObjectChange `json:"images"`
	Inspection *Inspection    `json:"inspect,omitempty"`
	// Patch is there if it was asked for. It is always UTF-8, and not safe for a terminal.
	Patch string `json:"patch,omitempty"`
}

// FileChange is one path under /repo.
type FileChange struct {
	Path string `json:"path"`
	// Change is added, modified or deleted, and Type is file, folder, symlink or special.
	Change string `json:"change"`
	Type   string `json:"type"`
	Size   int64  `json:"size"`
	Lines
	// Notes say what the lines do not, as in "mode 644 -> 666".
	Notes []string `json:"notes,omitempty"`
	// Carried is when RepoApply takes it along, and Held why not always.
	Carried string `json:"carried"`
	Held    string `json:"held,omitempty"`
}

// When a change is carried.
const (
	CarriedAlways    = "always"
	CarriedWhenNamed = "when named"
	CarriedNever     = "never"
)

// Lines are the hunks of a unified diff, and how many lines they add and delete.
type Lines struct {
	Hunks   string `json:"diff,omitempty"`
	Added   int    `json:"added"`
	Deleted int    `json:"deleted"`
}

// VolumeChange counts the files that were touched in a volume. Growth is in bytes.
type VolumeChange struct {
	Name     string `json:"name"`
	Change   string `json:"change"`
	Added    int    `json:"added"`
	Modified int    `json:"modified"`
	Deleted  int    `json:"deleted"`
	Growth   int64  `json:"growth"`
}

// ObjectChange is a container or a tag that was added, deleted, replaced, started or stopped.
type ObjectChange struct {
	Name   string `json:"name"`
	Change string `json:"change"`
	Image  string `json:"image"`
}

// Inspection is how the output of the inspect() hook differs, unless Error says why that is not known.
type Inspection struct {
	Lines
	Error string `json:"error,omitempty"`
	// HookChanged says that the fork changed a hook file, so the sides may not have run the same code.
	HookChanged bool `json:"hook_changed,omitempty"`
}
