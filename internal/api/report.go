package api

import "time"

// RepoReport is RepoDiff with what was done in the fork.
var RepoReport = Operation[ReportParams, Report]{Info{
	Name: "repo.report", Effect: Reads, Summary: "Show a fork's diff with the commands run, the refusals and the egress",
	Example: "bulkhead repo report --name shop:try\nbulkhead repo report --name shop:try --html report.html\nbulkhead repo report --name shop:try --markdown",
}}

// ReportParams are the parameters of RepoReport.
type ReportParams struct {
	Named
	NoInspect bool `json:"no_inspect" help:"do not run the Bulkheadfile's inspect(), whose output is compared"`
}

// Report is all that a reviewer is shown of a fork.
type Report struct {
	Diff
	// Grand says that there are only commands and refusals.
	Grand    bool          `json:"grand"`
	Created  time.Time     `json:"created"`
	Time     time.Time     `json:"time"`
	Commands []Command     `json:"commands"`
	Programs []Program     `json:"programs"`
	Refusals []Refusal     `json:"refusals"`
	Egress   []EgressCount `json:"egress"`
	// Gaps say what the report lacks. Files is null if they are too many to list.
	Gaps []string `json:"gaps"`
}

// Command is a shell, an exec or a new container. In is the container's name, or the image of one that was given none.
type Command struct {
	Time time.Time `json:"time"`
	Kind string    `json:"kind"`
	In   string    `json:"in,omitempty"`
	Line string    `json:"line"`
}

// Program counts the starts of one command line in the fork's sandboxes. Time is the first one's.
type Program struct {
	Time  time.Time `json:"time"`
	Line  string    `json:"line"`
	Count int       `json:"count"`
}

// Refusal counts the calls of one kind that policy refused. Time is the first one's.
type Refusal struct {
	Time      time.Time `json:"time"`
	Operation string    `json:"operation"`
	Target    string    `json:"target,omitempty"`
	Rules     []string  `json:"rules"`
	Count     int       `json:"count"`
}
