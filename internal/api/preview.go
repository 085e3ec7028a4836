package api

import (
	"strconv"
	"time"
)

// RepoPreview makes or revokes links to a fork's port.
var RepoPreview = Operation[PreviewParams, Preview]{Info{
	Name: "repo.preview", Effect: Changes, Summary: "Print a link with which a reviewer can open a fork's port in a browser",
	Details: "Whoever has the link can use that port until the link expires or is revoked. A visit starts a stopped fork. " +
		"Previews are off until config.toml has preview.address, and agents cannot make them.",
	Example: "bulkhead repo preview --name shop:try --port 8080 --ttl 2h\nbulkhead repo preview --name shop:try --revoke",
}}

// PreviewParams are the parameters of RepoPreview.
type PreviewParams struct {
	Named
	Port   int    `json:"port" help:"the HTTP port, as the fork's sandbox sees it on localhost"`
	TTL    string `json:"ttl" help:"how long the link works, as in 90m or 7d (default 24h)"`
	Revoke bool   `json:"revoke" help:"end the fork's links, or with --port those to that port"`
}

// AuditTarget implements Described.
func (p PreviewParams) AuditTarget() string {
	if p.Revoke {
		return "revoke"
	}
	return "port " + strconv.Itoa(p.Port)
}

// Preview is a new link, or how many were revoked.
type Preview struct {
	Name string `json:"name"`
	URL  string `json:"url,omitempty"`
	// DirectURL is for programs that are no browser. It sets a cookie and redirects.
	DirectURL string    `json:"direct_url,omitempty"`
	Expires   time.Time `json:"expires,omitzero"`
	Revoked   int       `json:"revoked"`
}
