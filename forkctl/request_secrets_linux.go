package forkctl

import (
	"encoding/json"
	"fmt"

	"bulkhead/internal/reference"
	"bulkhead/isolate"
	"bulkhead/secretsfs"
	"bulkhead/secretsfs/lift"
)

// ReplaceSecrets puts references in place of the stored values in a create or exec request, so that Docker records none.
func (r *Repo) ReplaceSecrets(env []string, commands ...[]string) error {
	values, err := r.envSecrets()
	if err != nil {
		return fmt.Errorf("look for the secrets of %s in the request: %w", r.name, err)
	}
	lift.FromProcess(values, env, commands...)
	return nil
}

// envSecrets returns values that the cell's processes can be given. It first asks a running
// cell, which also has a fork's stand-ins, and which serves on while the host key is locked.
func (r *Repo) envSecrets() (map[string]string, error) {
	if l := r.running(); l != nil {
		if values, err := deliveredEnv(l.cell); err == nil {
			return values, nil
		}
	}
	values := map[string]string{}
	state, err := r.Secrets()
	for key, value := range state.Given() {
		if state.Secrets[key].Mode == secretsfs.AsEnv {
			values[key] = string(value)
		}
	}
	return values, err
}

func deliveredEnv(cell *isolate.Cell) (values map[string]string, _ error) {
	tmpfs, err := cell.OpenSecrets()
	if err != nil {
		return nil, err
	}
	defer tmpfs.Close()
	content, err := tmpfs.ReadFile(reference.EnvFile)
	if err == nil {
		err = json.Unmarshal(content, &values)
	}
	return values, err
}
