// Package api is the daemon's control interface: its operations, their types,
// and both ends of the wire.
//
// An operation is declared once, here. Its parameter struct gives the command
// its flags, and its name is what policy and the audit log see.
package api

// Effect says what an operation does to the host.
type Effect int

// The effects. One that is not declared counts as the worst.
const (
	Destroys Effect = iota
	Changes
	Reads
)

// Info describes an operation.
type Info struct {
	// Name is the command's words joined by dots, as in "repo.fork".
	Name    string
	Summary string
	Details string
	Example string
	Effect  Effect
}

// Operation takes Params and gives Result.
//
// Each field of Params with a help tag is a flag, named after its JSON name.
// The tag `short` gives it a letter, and `required` makes it so; `arg` does
// too, and lets it stand as the first argument.
type Operation[Params, Result any] struct {
	Info
}

// Subject is implemented by the parameters of an operation on a repo that exists.
type Subject interface {
	SubjectName() string
}

// OptionalSubject is implemented by parameters whose repo need not exist. If it does, its policy judges the call.
type OptionalSubject interface {
	OptionalName() string
}

// Described is implemented by parameters that name something for the audit
// log, which records nothing else of them.
type Described interface {
	AuditTarget() string
}

// Named is the parameters of an operation that needs only a repo.
type Named struct {
	Name string `json:"name" arg:"" help:"the repo"`
}

// SubjectName implements Subject.
func (n Named) SubjectName() string { return n.Name }

// None is no parameters, or no result.
type None struct{}
