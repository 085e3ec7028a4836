package isolate

import (
	"os"

	"bulkhead/isolate/plan"
)

// hostBundles are where distributions keep the CAs that they trust.
var hostBundles = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"}

// trust adds a bundle of the host's CAs and the repo's own, if it has one.
func (t *tree) trust(authority string) {
	if authority == "" {
		return
	}
	for _, path := range hostBundles {
		if bundle, err := os.ReadFile(path); err == nil {
			authority += string(bundle)
			break
		}
	}
	t.file(plan.TrustFile, authority, 0o644)
	t.file(plan.AptTrustFile, `Acquire::https::CaInfo "`+plan.TrustFile+`";`+"\n", 0o644)
	t.symlink(plan.BuilderRunc, plan.Program)
}
