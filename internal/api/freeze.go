package api

// The operations that stop all agents, and let them go on.
var (
	Freeze = Operation[FreezeParams, Frozen]{Info{
		Name: "freeze", Effect: Changes, Summary: "Stop all agents at once, or those of one repo and its forks",
		Details: "Forks and agents' sandboxes are suspended, their egress and streams are cut, and agents' calls are refused. " +
			"Production goes on serving. It lasts across restarts, until `bulkhead thaw`.",
		Example: "bulkhead freeze\nbulkhead freeze shop",
	}}
	Thaw = Operation[FreezeParams, Frozen]{Info{
		Name: "thaw", Effect: Changes, Summary: "End every freeze, or that of one repo", Example: "bulkhead thaw\nbulkhead thaw shop",
	}}
)

// FreezeParams name a repo, or none for the whole host.
type FreezeParams struct {
	Name string `json:"name" help:"only this repo and its forks; or give it as the first argument"`
}

// OptionalName implements OptionalSubject.
func (p FreezeParams) OptionalName() string { return p.Name }

// Frozen is where agents are stopped.
type Frozen struct {
	All   bool     `json:"all"`
	Repos []string `json:"repos"`
}
