package proxy

import (
	"fmt"
	"net"
	"path"
	"slices"

	"bulkhead/policy"
	"bulkhead/proxy/body"
)

// narrowings are keyed by rule. Each removes a setting that a well-known client adds by default and does not need. It
// returns a warning for the client, or "" if it changed nothing.
var narrowings = map[string]func(*body.HostConfig, *Input) string{
	"publish-address": narrowWildcardAddresses,
	"privileged":      narrowRyuk,
}

// narrow changes a create that the policy refused, and reports whether to judge it again.
// What a policy allows or waives is never narrowed.
func (x *exchange) narrow(violations []policy.Violation) bool {
	create, ok := x.request.Body.(*body.ContainerCreate)
	if !ok {
		return false
	}
	before := len(x.warnings)
	for _, violation := range violations {
		if narrowing := narrowings[violation.Rule]; narrowing != nil {
			if warning := narrowing(create.HostConfig, x.input); warning != "" {
				x.warnings = append(x.warnings, warning)
			}
		}
	}
	return len(x.warnings) > before
}

// narrowWildcardAddresses is for Ansible, which writes 0.0.0.0 where its user gave no address.
func narrowWildcardAddresses(host *body.HostConfig, input *Input) (warning string) {
	if !input.Tenancy.Enabled { // Nothing else would fill the address in.
		return ""
	}
	for port, bindings := range host.PortBindings {
		var kept []body.PortBinding
		for _, binding := range bindings {
			if net.ParseIP(binding.HostIP).IsUnspecified() {
				binding.HostIP = ""
				warning = fmt.Sprintf("bulkhead publishes ports on %s, not on every address", input.Tenancy.PublishAddress)
			}
			if !slices.ContainsFunc(kept, func(other body.PortBinding) bool {
				return other.HostIP == binding.HostIP && other.HostPort == binding.HostPort
			}) {
				kept = append(kept, binding)
			}
		}
		host.PortBindings[port] = kept
	}
	return warning
}

// narrowRyuk is for the reaper of Testcontainers, which needs only the Docker socket.
func narrowRyuk(host *body.HostConfig, input *Input) string {
	if !host.Privileged || path.Base(input.Image.Repository) != "ryuk" {
		return ""
	}
	host.Privileged = false
	return "bulkhead runs Ryuk without privileges"
}
