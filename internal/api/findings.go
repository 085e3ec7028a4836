package api

import "strings"

// The operations on the credentials that lie in a repo's image.
var (
	SecretLift = Operation[LiftParams, Lifted]{Info{
		Name: "repo.secret.lift", Effect: Changes, Summary: "Move the credentials of env files and secret files into the store",
		Details: "The files get references in their place. A serving repo restarts once, with new containers. " +
			"Then the repo, its checkpoints and its forks are searched for copies.",
		Example: "bulkhead repo secret lift --name shop\nbulkhead repo secret lift --name shop --from db/.env --key DB_PASSWORD",
	}}
	SecretScan = Operation[Named, Findings]{Info{
		Name: "repo.secret.scan", Effect: Reads, Summary: "Show where a repo holds likely credentials, and what its forks get of each",
		Details: "Forks get a stand-in for a finding that is replaced. An open one cannot be replaced, and keeps agents out of every fork that has it.",
		Example: "bulkhead repo secret scan --name shop",
	}}
	SecretAccept = Operation[AcceptParams, Findings]{Info{
		Name: "repo.secret.accept", Effect: Changes, Summary: "Accept findings of a scan as harmless for forks to have",
		Details: "Forks get an accepted value as it is, wherever it occurs. A finding counts again once its value changes.",
		Example: "bulkhead repo secret accept --name shop --id 3f2a9c1e",
	}}
	SecretMask = Operation[MaskParams, Masks]{Info{
		Name: "repo.secret.mask", Effect: Changes, Summary: "Choose files that new forks get empty, or list those chosen",
		Example: "bulkhead repo secret mask --name shop --path acme.json --path 'certs/*.key' --path volume:shop_caddy/keys",
	}}
)

// LiftParams are the parameters of SecretLift.
type LiftParams struct {
	Named
	From string   `json:"from" help:"only this file, in the repo's folder (default: .env, and those that compose names)"`
	Key  []string `json:"key" help:"lift this variable, even if a container mounts its file (default: all that look like credentials)"`
}

// AuditTarget implements Described.
func (p LiftParams) AuditTarget() string { return p.From }

// Lifted is the result of SecretLift.
type Lifted struct {
	Name      string    `json:"name"`
	Keys      []string  `json:"lifted"`
	Recreated bool      `json:"recreated"`
	Remains   []Remnant `json:"remains"`
}

// Remnant is a place that still holds lifted values.
type Remnant struct {
	// Kind is file, volume, container, layer, checkpoint or fork.
	Kind  string   `json:"kind"`
	Place string   `json:"place"`
	Keys  []string `json:"keys"`
}

// Findings are the result of a scan.
type Findings struct {
	Name     string    `json:"name"`
	Open     int       `json:"open"`
	Findings []Finding `json:"findings"`
	// More is how many findings are not listed, and NotRead says what the scan left out.
	More    int      `json:"more,omitempty"`
	NotRead []string `json:"not_read,omitempty"`
}

// Finding is the place of a likely credential. A File alone is in /repo, or is volume:NAME/PATH.
// With a Container or an Image it is in that one's layer, and without a File, in its settings.
type Finding struct {
	ID   string `json:"id"`
	Rule string `json:"rule"`
	// Status is open, replaced, masked or accepted.
	Status    string `json:"status"`
	File      string `json:"file,omitempty"`
	Line      int    `json:"line,omitempty"`
	Container string `json:"container,omitempty"`
	Image     string `json:"image,omitempty"`
	// Revision is the name of a file in the history of the git folder File.
	Revision string `json:"revision,omitempty"`
	Variable string `json:"variable,omitempty"`
}

// AcceptParams are the parameters of SecretAccept.
type AcceptParams struct {
	Named
	ID    []string `json:"id" help:"accept the finding with this id, from the scan"`
	All   bool     `json:"all" help:"accept every open finding, and none that is replaced"`
	Reset bool     `json:"reset" help:"first take back all that was accepted"`
}

// AuditTarget implements Described.
func (p AcceptParams) AuditTarget() string {
	return flagsText(p.ID, flag{"--reset", p.Reset}, flag{"--all", p.All})
}

// MaskParams are the parameters of SecretMask.
type MaskParams struct {
	Named
	Path     []string `json:"path" help:"a file, folder or glob in the repo's folder, or volume:NAME/PATH"`
	Remove   bool     `json:"remove" help:"take the paths of --path off the list"`
	KeepLogs bool     `json:"keep_logs" help:"let new forks have the containers' logs and health output"`
	DropLogs bool     `json:"drop_logs" help:"undo --keep-logs"`
}

// AuditTarget implements Described.
func (p MaskParams) AuditTarget() string {
	return flagsText(p.Path, flag{"--remove", p.Remove}, flag{"--keep-logs", p.KeepLogs}, flag{"--drop-logs", p.DropLogs})
}

// Masks is what a repo's forks do not get.
type Masks struct {
	Masks    []Mask `json:"masks"`
	KeepLogs bool   `json:"keep_logs"`
}

// Mask is one entry of the list, and how many files it names at present.
type Mask struct {
	Path  string `json:"path"`
	Files int    `json:"files"`
}

type flag struct {
	name string
	set  bool
}

func flagsText(words []string, flags ...flag) string {
	var given []string
	for _, f := range flags {
		if f.set {
			given = append(given, f.name)
		}
	}
	return strings.Join(append(given, words...), " ")
}
