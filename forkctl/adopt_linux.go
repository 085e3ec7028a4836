package forkctl

import (
	"bulkhead/forkctl/running"
	"bulkhead/isolate"
	"bulkhead/proxy"
)

// AdoptShells is that of the repo's cell, if it runs. Each counts as a use of the repo.
func (e *Entry) AdoptShells(callerOf func(isolate.SessionSpec) (proxy.Caller, error)) (shells []*running.Shell, err error) {
	if cell := e.repo.Cell.Running(); cell != nil {
		shells, err = cell.AdoptShells(callerOf)
	}
	for _, shell := range shells {
		shell.OnClose = e.repo.activity.Begin()
	}
	return shells, err
}
