package bulkhead.rules.fixtures_test

create(host) := {
	"operation": "ContainerCreate", "resource": "container", "changes": true, "params": {}, "mounts": [],
	"repo": {"name": "shop", "kind": "fork", "grants": []},
	"tenancy": {"enabled": true, "grants": [], "publish_address": "127.0.0.1"},
	"body": {"HostConfig": object.union({"Runtime": "", "LogConfig": {"Type": "", "Config": {}}}, host)},
}

bind(source, read_only) := object.union(create({}), {"mounts": [{
	"type": "bind", "source": source, "target": "/x", "read_only": read_only,
	"driver": "", "options": [], "field": "Binds",
}]})

rules(violations) := {violation.rule | some violation in violations}
