package bulkhead.repo

_member_operations contains "repo.share"

# Every operation on a fork passes this rule, whichever set it is in.
deny contains {
	"rule": "not-yours",
	"message": $"{input.repo.name} belongs to uid {input.repo.created_by}, and is not shared with you",
	"hint": $"Ask its owner to run: bulkhead repo share --name {input.repo.name} --with {input.caller.uid}",
} if {
	allow
	_has_an_owner
	not _is_admin
	not _is_owner
	not _is_shared_with_caller
}

deny contains {
	"rule": "owner-only",
	"message": $"only its owner or an administrator, in person, may share {input.repo.name} or destroy it for good",
	"hint": "Ask its owner to run this in a terminal of their own",
} if {
	allow
	_has_an_owner
	_needs_the_owner
	not _is_admin
	not _is_owner_in_person
}

_has_an_owner if input.repo.kind in {"fork", "scratch"}

# A user also owns what their keys made, and a key only what it made itself.
_is_owner if {
	input.caller.uid == input.repo.created_by
	not input.caller.limited_key
}

_is_owner if {
	input.caller.uid == input.repo.created_by
	input.caller.limited_key
	input.caller.key == input.repo.key
}

_is_owner_in_person if {
	_is_owner
	not input.caller.agent
}

_is_shared_with_caller if "members" in input.repo.shared_with

_is_shared_with_caller if $"user:{input.caller.uid}" in input.repo.shared_with

_is_shared_with_caller if {
	some gid in input.caller.gids
	$"group:{gid}" in input.repo.shared_with
}

_needs_the_owner if input.operation in {"repo.share", "repo.purge"}

_needs_the_owner if {
	input.operation == "repo.delete"
	input.params.purge
}
