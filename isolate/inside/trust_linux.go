package inside

import (
	specs "github.com/opencontainers/runtime-spec/specs-go"

	"bulkhead/isolate/plan"
)

// trustGateway gives a fork's container the CA with which the gateway ends TLS.
// Docker knows of neither the mount nor the variables, so no image keeps them.
func trustGateway(spec *specs.Spec) {
	if spec.Process != nil && plan.HasTrust() {
		spec.Process.Env = plan.WithTrust(spec.Process.Env)
		spec.Mounts = append(spec.Mounts, specs.Mount{Type: "bind", Source: plan.TrustFile, Destination: plan.TrustFile, Options: []string{"bind", "ro"}})
	}
}
