# METADATA
# title: Rights on repos
# description: >-
#   Decides each call on the control socket, and each connection to a repo's
#   Docker socket (the operation repo.docker). A hint may end in ": COMMAND".
package bulkhead.repo

# METADATA
# entrypoint: true
default allow := false

allow if _is_admin

allow if {
	_is_member
	input.operation in _member_operations
}

# Root and administrators are people. Their agents are members.
_is_root if {
	input.caller.uid == 0
	not input.caller.agent
}

_is_admin if {
	_is_privileged
	not input.caller.agent
}

_is_member if "bulkhead" in input.caller.groups

_is_member if {
	_is_privileged
	input.caller.agent
}

_is_privileged if input.caller.uid == 0

_is_privileged if "bulkhead-admin" in input.caller.groups

# What a member may do even to a grand. An operation in neither set is for administrators.
_harmless_operations contains name if some name in ["repo.list", "repo.status", "repo.fork"]

_member_operations contains name if some name in _harmless_operations

_member_operations contains name if {
	some name in ["repo.create", "repo.up", "repo.down", "repo.env", "repo.delete", "repo.docker", "term.connect"]
}

_is_production := $"{input.repo.name} is a grand (production) repository"

_work_in_a_fork := $"Work in a fork of it: bulkhead repo fork --parent {input.repo.name} --tag work"

_touches_a_grand if {
	input.repo.kind == "grand"
	not input.operation in _harmless_operations
}

unmatched := {
	"rule": "people-only",
	"message": $"{input.operation} is for people, and the caller is an agent ({input.caller.agent_by})",
	"hint": "Ask the user to run this in a terminal of their own",
} if {
	_is_member
	input.caller.agent
} else := {
	"rule": "admins-only",
	"message": $"{input.operation} is for root and the group bulkhead-admin",
	"hint": "Ask an administrator, or use sudo",
} if {
	_is_member
} else := {
	"rule": "members-only",
	"message": "only root and the groups bulkhead and bulkhead-admin may use Bulkhead",
	"hint": $"Join the group, then log in again: sudo usermod -aG bulkhead \"$(id -nu {input.caller.uid})\"",
}

deny contains {
	"rule": "grand-needs-admin",
	"message": $"{_is_production}, which only root and the group bulkhead-admin may touch",
	"hint": _work_in_a_fork,
} if {
	_touches_a_grand
	_is_member
	not _is_privileged
}

deny contains {
	"rule": "grand-needs-admin",
	"message": "only root and the group bulkhead-admin may make a grand (production) repository",
	"hint": "Add --scratch to make a repo that is not production",
} if {
	input.operation == "repo.create"
	not input.params.scratch
	_is_member
	not _is_admin
}

deny contains {
	"rule": "grant-needs-root",
	"message": "only root may grant a host path",
	"hint": "Use sudo, or move the files into the repo's folder",
} if {
	_grants_a_path
	not _is_root
}

deny contains {
	"rule": "keys-need-root",
	"message": "only root may export a key or change what holds the host key",
	"hint": "Use sudo",
} if {
	input.operation in {"repo.key.export", "host-key.set", "host-key.export"}
	not _is_root
}

deny contains {
	"rule": "key-of-grand-only",
	"message": $"{input.repo.name} is not a grand, and a fork's key is also that of its grand",
	"hint": "Export the key of the grand itself",
} if {
	input.operation == "repo.key.export"
	input.repo.kind in {"fork", "scratch"}
}

_grants_a_path if input.operation == "repo.grant"

_grants_a_path if {
	input.operation == "repo.create"
	count(input.params.grant) > 0
}
