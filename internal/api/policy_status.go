package api

import "time"

// PolicyStatus is what `bulkhead policy` alone does too.
var PolicyStatus = Operation[PolicyStatusParams, PolicyInForce]{Info{
	Name: "policy.status", Effect: Reads, Summary: "Show the policies that the daemon has in force",
	Example: "bulkhead policy status\nbulkhead policy status --repo shop:try",
}}

// PolicyStatusParams are the parameters of PolicyStatus.
type PolicyStatusParams struct {
	Repo string `json:"repo" short:"r" help:"only the policies that bind this repo, which need not exist"`
}

// PolicyInForce is the result of PolicyStatus.
type PolicyInForce struct {
	Loaded time.Time `json:"loaded"`
	// Bundle is the revision of the fleet's bundle, or null without one.
	Bundle *string `json:"bundle"`
	// Failure is why a newer policy is not in force.
	Failure string        `json:"failure"`
	Scopes  []PolicyScope `json:"scopes"`
}

// PolicyScope is what binds a repo and its forks, or with no Repo the rest of the host.
type PolicyScope struct {
	Repo     string         `json:"repo"`
	Folders  []string       `json:"folders"`
	Policies []LoadedPolicy `json:"policies"`
}

// LoadedPolicy has the hash that the audit log gives with each of its verdicts.
type LoadedPolicy struct {
	Judges string `json:"judges"`
	Preset string `json:"preset"`
	Hash   string `json:"hash"`
}
