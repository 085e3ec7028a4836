package bulkhead.repo

_member_operations contains name if some name in ["term.list", "term.attach", "term.end", "agent.install"]

# It lists only the sessions that the caller may attach to or end.
_within_the_key if input.operation == "term.list"

# A session has the rights, the home and the login of the user who started it.
deny contains {
	"rule": "session-of-another",
	"message": $"uid {input.session.uid} started this session, and it acts as that user",
	"hint": $"Open one of your own: bulkhead term connect -r {input.repo.name}",
} if {
	input.session.id != ""
	input.session.uid != input.caller.uid
	not _is_admin
}

deny contains {
	"rule": "session-of-a-person",
	"message": "a person started this session, and an agent may not act as them",
	"hint": $"Open one of your own: bulkhead term connect -r {input.repo.name}",
} if {
	input.session.id != ""
	input.caller.agent
	not input.session.agent
}

deny contains {
	"rule": "session-of-another",
	"message": "this SSH key did not start this session",
	"hint": $"Open one of your own: bulkhead term connect -r {input.repo.name}",
} if {
	input.session.id != ""
	input.caller.limited_key
	input.session.key != input.caller.key
}

# An override or an approval is for one agent, and what that opened must end with it.
deny contains {
	"rule": "agent-on-grand",
	"message": $"{_is_production}, in which an agent may leave nothing running",
	"hint": "Run the command without detaching",
} if {
	input.operation == "term.connect"
	input.params.detach
	input.caller.agent
	_is_privileged
	_touches_a_grand
}
