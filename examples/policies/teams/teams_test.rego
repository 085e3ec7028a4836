package teams_test

import data.bulkhead.docker

_denials(uid, operation, labels) := denials if {
	target := {"kind": "container", "name": "web", "labels": labels}
	request := {"operation": operation, "changes": operation != "ContainerLogs", "caller": {"uid": uid}, "target": target}
	denials := docker.deny with input as request
}

test_what_is_made_gets_the_label if {
	docker.patch == {{"Labels": {"team": "search"}}} with input as {"operation": "VolumeCreate", "caller": {"uid": 1003}}
}

test_own_team if _denials(1002, "ContainerStop", {"team": "shop"}) == set()

test_other_team if count(_denials(1003, "ContainerStop", {"team": "shop"})) == 1

test_reading_is_shared if _denials(1003, "ContainerLogs", {"team": "shop"}) == set()

test_unlabelled if count(_denials(1003, "ContainerStop", {})) == 1

test_no_team if count(_denials(2000, "ContainerStop", {})) == 1

test_prune if count(_denials(1001, "VolumePrune", {"team": "shop"})) == 1
