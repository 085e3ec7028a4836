package bulkhead.presets.tenant_test

import data.bulkhead.presets.tenant
import data.bulkhead.rules.fixtures_test as fixtures

test_a_plain_container_passes if {
	request := fixtures.create({"PortBindings": {"80/tcp": [{"HostIp": "", "HostPort": "8080"}]}})
	tenant.allow with input as request
	tenant.deny == set() with input as request
}

test_nothing_passes_without_tenancy if {
	not tenant.allow with input as fixtures.create({}) with input.tenancy.enabled as false
}

test_each_way_to_the_host_is_refused[rule] if {
	some rule, host in {
		"privileged": {"Privileged": true},
		"capability": {"CapAdd": ["NET_RAW"]},
		"host-network": {"NetworkMode": "host"},
		"runtime": {"Runtime": "bulkhead"},
		"publish-address": {"PortBindings": {"80/tcp": [{"HostIp": "::", "HostPort": ""}]}},
		"low-port": {"PortBindings": {"80/tcp": [{"HostIp": "", "HostPort": "1023-2000"}]}},
		"host-priority": {"OomScoreAdj": -1},
		"log-driver": {"LogConfig": {"Type": "fluentd"}},
	}
	fixtures.rules(tenant.deny) == {rule} with input as fixtures.create(host)
}

test_ulimits_are_read_as_the_daemon_reads_them[name] if {
	some name, rules in {"nofile": set(), "NICE": {"host-priority"}, "rtpr\u0131o": {"host-priority"}}
	limits := [{"Name": name}]
	build := {"operation": "ImageBuild", "resource": "build", "changes": true, "params": {"ulimits": limits}}
	every request in [fixtures.create({"Ulimits": limits}), build] {
		fixtures.rules(tenant.deny) == rules with input as request
	}
}

test_only_granted_paths_are_bound if {
	grants := [{"path": "/srv", "read_only": false}]
	tenant.deny == set() with input as fixtures.bind("/srv/a", false) with input.tenancy.grants as grants
	fixtures.rules(tenant.deny) == {"bind"} with input as fixtures.bind("/repo", true) with input.tenancy.grants as grants
}

test_a_plain_build_passes if tenant.deny == set() with input as _build({})

test_builds_stay_off_the_host[rule] if {
	some rule, build in {
		"entitlement": {"entitlements": ["security.insecure"]},
		"host-network": {"entitlements": ["network.host"]},
		"privileged": {"insecure": true},
		"device": {"devices": ["vendor.com/gpu=all"]},
		"remote-source": {"source": {"type": "git"}},
		"image-load": {"source": {"type": "oci-layout"}},
		"build-cache": {"cache_exports": [{"type": "gha"}]},
		"buildkit": {"grpc": false},
	}
	fixtures.rules(tenant.deny) == {rule} with input as _build(build)
}

_build(fields) := {
	"operation": "ImageBuild", "resource": "build", "changes": true,
	"params": {"version": "2"},
	"build": object.union({"grpc": true, "cache_exports": [{"type": "inline"}]}, fields),
}
