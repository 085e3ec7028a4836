package api

import (
	"regexp"
	"strings"
)

// TermConnect runs a shell or a command in a sandbox, on the call's streams.
var TermConnect = Operation[TermParams, Exit]{Info{
	Name: "term.connect", Effect: Changes, Summary: "Open a shell, or run a command, in a repo's sandbox",
	Details: "The sandbox has the repo's files at /repo, its network and its Docker, and nothing else of the host but the programs under /usr.",
	Example: "bulkhead term connect -r shop:try\nbulkhead term connect -r shop:try -c 'docker compose ps'",
}}

// TermParams are the parameters of TermConnect.
type TermParams struct {
	Repo    string `json:"repo" arg:"" short:"r" help:"the repo"`
	Command string `json:"command" short:"c" help:"run this with bash, and exit with its code"`
	Detach  bool   `json:"detach" help:"leave it running in the background, as a session, and print its id"`
	Screen
}

// Screen asks for a terminal of this size and Term's type, unless Terminal is nil.
type Screen struct {
	Terminal *WindowSize `json:"terminal"`
	Term     string      `json:"term"`
}

// SubjectName implements Subject.
func (p TermParams) SubjectName() string { return p.Repo }

// AuditTarget implements Described. Arguments and assignments may be secret, so it
// gives the program alone, and for docker the subcommand.
func (p TermParams) AuditTarget() string {
	command := strings.TrimSpace(p.Command)
	shown := strings.TrimSpace(programName.FindString(command + " "))
	if shown != command {
		shown = strings.TrimSpace(shown + " …")
	}
	return shown
}

var programName = regexp.MustCompile(`^(docker (compose )?[a-z]+|[\w./-]+)\s`)

// WindowSize is a terminal's size in characters.
type WindowSize struct {
	Rows    uint16 `json:"rows"`
	Columns uint16 `json:"columns"`
}

// Exit is how a command ended, unless it is still Running in Session. Its output is here only with `-o json`.
type Exit struct {
	Code    int    `json:"exit_code"`
	Running bool   `json:"running,omitempty"`
	Session string `json:"session,omitempty"`
	Stdout  string `json:"stdout,omitempty"`
	Stderr  string `json:"stderr,omitempty"`
}
