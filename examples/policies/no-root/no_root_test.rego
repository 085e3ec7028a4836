package no_root_test

import data.bulkhead.docker

_denials(operation, user) := denials if {
	denials := docker.deny with input as {"operation": operation, "body": {"User": user}}
}

test_numeric_user if _denials("ContainerCreate", "1000:1000") == set()

test_root_in_any_spelling if {
	every user in ["", "0", "00", "0:1000", "root", "toor", "4294967296"] {
		count(_denials("ContainerCreate", user)) == 1
	}
}

test_exec_inherits_the_user if _denials("ContainerExec", "") == set()

test_exec_as_root if count(_denials("ContainerExec", "0")) == 1
