package api

// RepoExport writes a stream of package seed to the call's output.
var RepoExport = Operation[ExportParams, Export]{Info{
	Name: "repo.export", Effect: Changes, Summary: "Move a repo's folder, volumes and images out to a plain Docker",
	Details: "The repo must be down, and is left as it is.",
	Example: "bulkhead repo export --name shop --to ./shop-out --to-docker /var/run/docker.sock --with-secrets",
}}

// ExportParams are the parameters of RepoExport.
type ExportParams struct {
	Named
	WithSecrets bool `json:"with_secrets" help:"put the secrets' values back in the files, in the clear (root only)"`
	// Docker adds the volumes, images and external networks. ListOnly sends nothing.
	Docker   bool `json:"docker"`
	ListOnly bool `json:"list_only"`
}

// AuditTarget implements Described.
func (p ExportParams) AuditTarget() string {
	switch {
	case p.ListOnly:
		return "list"
	case p.WithSecrets:
		return "with secrets"
	}
	return ""
}

// Export is what an export has.
type Export struct {
	Name string `json:"name"`
	// Project is the name by which compose finds the volumes.
	Project string   `json:"project"`
	Volumes []string `json:"volumes"`
	Images  []string `json:"images"`
	// Containers are placeholders, from which compose takes over unnamed volumes.
	Containers []string `json:"containers"`
	Secrets    []string `json:"secrets"`
}
