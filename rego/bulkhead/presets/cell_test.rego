package bulkhead.presets.cell_test

import data.bulkhead.presets.fork
import data.bulkhead.presets.grand
import data.bulkhead.rules.fixtures_test as fixtures

test_a_plain_container_passes if {
	request := fixtures.create({"NetworkMode": "host", "Runtime": "bulkhead", "CapAdd": ["IPC_LOCK"]})
	fork.allow with input as request
	fork.deny == set() with input as request
	grand.deny == set() with input as request
}

test_each_way_into_the_cell_is_refused[rule] if {
	some rule, host in {
		"privileged": {"Privileged": true},
		"capability": {"CapAdd": ["SYS_ADMIN"]},
		"host-namespace": {"PidMode": "host"},
		"security-option": {"SecurityOpt": ["seccomp=unconfined"]},
		"system-paths": {"MaskedPaths": []},
		"device": {"DeviceCgroupRules": ["a *:* rwm"]},
		"cgroup": {"CgroupParent": "/"},
		"runtime": {"Runtime": "runc"},
		"sysctl": {"Sysctls": {"vm.swappiness": "0"}},
		"volume-driver": {"VolumeDriver": "other"},
		"log-driver": {"LogConfig": {"Type": "syslog", "Config": {"syslog-address": "unix:///dev/log"}}},
	}
	fixtures.rules(fork.deny) == {rule} with input as fixtures.create(host)
	fixtures.rules(grand.deny) == {rule} with input as fixtures.create(host)
}

test_logs_may_go_to_the_network if {
	log := {"Type": "gelf", "Config": {"gelf-address": "udp://logs:12201"}}
	fork.deny == set() with input as fixtures.create({"LogConfig": log})
}

test_binds[source] if {
	some source, broken in {
		"/repo": set(), "/repo/data": set(), "/var/run/docker.sock": set(), "/usr/share/zoneinfo/UTC": set(),
		"/repository": {"bind"}, "/": {"bind"}, "/run": {"bind"},
	}
	fixtures.rules(fork.deny) == broken with input as fixtures.bind(source, false)
}

test_a_read_only_grant_is_not_writable if {
	grants := [{"path": "/srv", "read_only": true}]
	grand.deny == set() with input as fixtures.bind("/srv/a", true) with input.repo.grants as grants
	count(grand.deny) == 1 with input as fixtures.bind("/srv/a", false) with input.repo.grants as grants
}

test_a_grand_is_told_how_to_get_a_grant if {
	some violation in grand.deny with input as fixtures.bind("/srv", true) with input.repo.kind as "grand"
	endswith(violation.hint, "bulkhead repo grant --name shop --path /srv")
}

test_only_a_granted_device_passes[path] if {
	grants := [{"path": "/dev/dri", "read_only": false}, {"path": "/srv", "read_only": false}]
	some path, broken in {"/dev/dri": set(), "/dev/dri/card0": set(), "/dev/drift": {"device"}, "/srv/sda": {"device"}}
	request := fixtures.create({"Devices": [{"PathOnHost": path}]})
	fixtures.rules(grand.deny) == broken with input as request with input.repo.grants as grants
}
