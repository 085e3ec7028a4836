package freeze_test

import data.bulkhead.docker

_at(moment, change) := denials if {
	request := {"changes": true, "time_ns": time.parse_rfc3339_ns(moment), "caller": {"uid": 1000, "agent": false}}
	denials := docker.deny with input as object.union(request, change)
}

test_before if _at("2030-12-19T23:59:59Z", {}) == set()

test_first_moment if count(_at("2030-12-20T00:00:00Z", {})) == 1

test_after if _at("2031-01-03T00:00:00Z", {}) == set()

test_reading if _at("2030-12-25T00:00:00Z", {"changes": false}) == set()

test_on_call if _at("2030-12-25T00:00:00Z", {"caller": {"uid": 1001}}) == set()

test_agent_of_one_on_call if count(_at("2030-12-25T00:00:00Z", {"caller": {"uid": 1001, "agent": true}})) == 1
