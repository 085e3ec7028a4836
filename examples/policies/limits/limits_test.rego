package limits_test

import data.bulkhead.docker

_create(limits) := denials if {
	denials := docker.deny with input as {"operation": "ContainerCreate", "body": {"HostConfig": limits}}
}

_update(change) := denials if {
	body := object.union({"Memory": 0, "NanoCpus": 0, "CpuQuota": 0, "PidsLimit": null}, change)
	denials := docker.deny with input as {"operation": "ContainerUpdate", "body": body}
}

test_limited if _create({"Memory": 1, "NanoCpus": 1, "PidsLimit": 1}) == set()

test_each_missing_limit_is_named if count(_create({"Memory": 0, "NanoCpus": 0, "PidsLimit": null})) == 3

test_minus_one_is_no_limit if count(_create({"Memory": 1, "NanoCpus": 1, "PidsLimit": -1})) == 1

test_update_changes_a_limit if _update({"Memory": 2}) == set()

test_update_lifts_memory if count(_update({"Memory": -1})) == 1

test_update_lifts_processes if count(_update({"PidsLimit": 0})) == 1
